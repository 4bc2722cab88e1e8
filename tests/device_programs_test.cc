// A sample of the scattered programs, on real devices: the one that PLAIT_TEST_DEVICE names, or
// else OpenCL's first, and the next of its kind if there is one.

#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/platforms.h"
#include "gtest/gtest.h"
#include "tests/history.h"
#include "tests/random_costs.h"
#include "tests/test_device.h"

namespace plait {
namespace {

TEST(ProgramsOnRealDevices, MatchTheInterpreterWithTheSameBitsOnAnyStreams) {
  const Place first = TestDevice();
  const absl::StatusOr<const Platform*> platform = FindPlatform(first.kind);
  ASSERT_EQ(platform.status(), absl::OkStatus());
  const auto next = static_cast<int16_t>((first.index + 1) % (*platform)->Devices().size());
  const std::vector<Place> places = {Place(), first, {first.kind, next}};

  // Nearly all of the time goes on compiling kernels.
  constexpr int kPrograms = 24;
  int with_events = 0;
  for (int seed = 800'000; seed < 800'000 + kPrograms; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Scenario scenario = RandomScenario(seed);
    Scatter(scenario, places, seed);
    const History expected = Interpret(scenario, seed);
    const auto open = [&](int streams) {
      return Session::Create(scenario.program, {.device = first,
                                                .streams = streams,
                                                .seed = static_cast<uint64_t>(seed),
                                                .cost_model = std::make_shared<RandomCosts>(seed)})
          .value();
    };
    const std::unique_ptr<Session> session = open(2 + seed % 3);
    const History actual = Play(*session, scenario, &expected);
    EXPECT_TRUE(Agree(actual, expected, kTunedTolerance));
    EXPECT_TRUE(Agree(Play(*open(1), scenario, &expected), actual, 0));

    const Scenario::Run& run = scenario.runs[0];
    with_events += FunctionFor(*session, scenario, run).Stats(run.inputs).value().events > 0;
  }
  EXPECT_GT(with_events, kPrograms / 2);
}

}  // namespace
}  // namespace plait
