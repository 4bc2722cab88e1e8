// Programs scattered over the host and two devices give what the interpreter gives, however late
// and out of order the devices work, and whatever call fails.

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/cpu/test_thread_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/adversarial_device.h"
#include "tests/enclose.h"
#include "tests/history.h"
#include "tests/random_costs.h"

namespace plait {
namespace {

using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::IsEmpty;

// Everything about it follows from its seed.
class Gauntlet {
 public:
  Gauntlet(int seed, KernelTier tier) : seed_(seed), tier_(tier), scenario_(RandomScenario(seed)) {
    // Devices of different kinds are no peers.
    places_ = {Place(),
               {DeviceKind::kOpenCl},
               {seed % 3 == 0 ? DeviceKind::kCuda : DeviceKind::kOpenCl, 1}};
    Scatter(scenario_, places_, seed);
  }

  absl::StatusOr<std::unique_ptr<Session>> Open(const std::shared_ptr<ThreadPool>& pool) const {
    return Session::Create(scenario_.program,
                           {.device = places_[seed_ / 3 % 3],
                            .streams = 1 + seed_ % 4,
                            .kernels = tier_,
                            .seed = static_cast<uint64_t>(seed_),
                            .devices = {AdversarialDevice(adversary_, places_[1], tier_),
                                        AdversarialDevice(adversary_, places_[2], tier_,
                                                          /*can_capture=*/seed_ % 2 == 0)},
                            .pool = pool,
                            .cost_model = std::make_shared<RandomCosts>(seed_ + 1)});
  }

  const Scenario& scenario() const { return scenario_; }
  Program& program() { return scenario_.program; }
  Adversary& adversary() const { return *adversary_; }

 private:
  int seed_;
  KernelTier tier_;
  Scenario scenario_;
  std::vector<Place> places_;
  std::shared_ptr<Adversary> adversary_ = std::make_shared<Adversary>();
};

void ExpectNothingLeft(const Adversary& adversary) {
  const Adversary::Tally tally = adversary.tally();
  EXPECT_THAT(tally.violations, IsEmpty());
  EXPECT_EQ(tally.queued, 0);
  EXPECT_EQ(tally.allocations, 0);
}

class ScatteredPrograms : public testing::TestWithParam<KernelTier> {};

TEST(DynamicScatteredPrograms, MatchTheInterpreter) {
  for (int seed = 900'000; seed < 900'300; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Gauntlet gauntlet(seed, KernelTier::kReference);
    AddDetours(gauntlet.program(), seed);
    const History expected = Interpret(gauntlet.scenario(), seed);
    Enclose(gauntlet.program(), seed);
    const History actual =
        Play(*gauntlet.Open(ShufflingThreadPool(2)).value(), gauntlet.scenario(), nullptr);
    ASSERT_TRUE(Agree(actual, expected, 0));
    ExpectNothingLeft(gauntlet.adversary());
  }
}

TEST_P(ScatteredPrograms, MatchTheInterpreter) {
  const bool exact = GetParam() == KernelTier::kReference;
  const int programs = exact ? 2000 : 1000;
  const std::vector pools = {ShufflingThreadPool(1), ShufflingThreadPool(2), ShufflingThreadPool(4),
                             TbbPoolUnlessTsan(2), TbbPoolUnlessTsan(8)};
  int with_events = 0;
  int with_many_streams = 0;
  int with_replays = 0;
  for (int i = 0; i < programs && !HasFailure(); ++i) {
    const int seed = (exact ? 400'000 : 500'000) + i;
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const Gauntlet gauntlet(seed, GetParam());
    const Scenario& scenario = gauntlet.scenario();
    const History expected = Interpret(scenario, seed);
    std::unique_ptr<Session> session = gauntlet.Open(pools[i % pools.size()]).value();
    EXPECT_TRUE(Agree(Play(*session, scenario, exact ? nullptr : &expected), expected,
                      exact ? 0 : kTunedTolerance));

    const Scenario::Run& run = scenario.runs[0];
    const PlanStats stats = FunctionFor(*session, scenario, run).Stats(run.inputs).value();
    const Adversary::Tally tally = gauntlet.adversary().tally();
    with_events += stats.events > 0 && tally.waits >= stats.events;
    with_many_streams += stats.streams > 2;
    with_replays += tally.replays > 0;
    EXPECT_EQ(tally.queued, 0);
    EXPECT_THAT(tally.blocked_threads, Each(std::this_thread::get_id()));
    session.reset();
    ExpectNothingLeft(gauntlet.adversary());
  }
  EXPECT_GT(with_events, programs / 3);
  EXPECT_GT(with_many_streams, programs / 4);
  EXPECT_GT(with_replays, programs / 4);
}

INSTANTIATE_TEST_SUITE_P(, ScatteredPrograms,
                         testing::Values(KernelTier::kReference, KernelTier::kTuned),
                         [](const auto& tier) { return tier.index == 0 ? "Reference" : "Tuned"; });

std::vector<Tensor> StateOf(const Session& session) {
  std::vector<Tensor> state;
  for (const std::string& name : session.state_names())
    state.push_back(session.GetState(name).value());
  return state;
}

// Makes a scenario's runs. One that the injected failure stops is tried again, which must then give
// what it should have at first, unless a device or the state is lost.
void PlayThroughAFailure(const Gauntlet& gauntlet, const History& expected) {
  constexpr const char* kNamesADevice =
      "(opencl|cuda):[01] (is lost|refused a call|is out of memory)";
  const absl::StatusOr<std::unique_ptr<Session>> session = gauntlet.Open(ShufflingThreadPool(2));
  if (!session.ok()) {
    EXPECT_THAT(session.status().message(), ContainsRegex(kNamesADevice));
    return;
  }
  const Scenario& scenario = gauntlet.scenario();
  for (size_t i = 0; i < scenario.runs.size(); ++i) {
    Function& function = FunctionFor(**session, scenario, scenario.runs[i]);
    const auto injected = [](const absl::Status& status) {
      return !status.ok() && !absl::IsInvalidArgument(status);
    };
    auto results = function.Run(scenario.runs[i].inputs);
    EXPECT_EQ(gauntlet.adversary().tally().queued, 0);
    if (injected(results.status())) {
      EXPECT_THAT(results.status().message(), ContainsRegex(kNamesADevice));
      results = function.Run(scenario.runs[i].inputs);
    }
    if (injected(results.status())) {
      EXPECT_THAT(results.status().message(), ContainsRegex("is lost"));
      return;
    }
    ASSERT_EQ(results.ok(), expected[i].ok) << results.status();
    for (size_t k = 0; results.ok() && k < results->size(); ++k) {
      ASSERT_TRUE(Identical((*results)[k], expected[i].tensors[k])) << "run " << i;
    }
  }
}

TEST(FailingDevices, AreNamedAndDrainedAndLeakNothingWhicheverCallFails) {
  int failures = 0;
  for (int seed = 600'000; seed < 600'012; ++seed) {
    const History expected = Interpret(Gauntlet(seed, KernelTier::kReference).scenario(), seed);
    for (const auto failure : {Adversary::Failure::kOnce, Adversary::Failure::kLoss}) {
      for (int calls = 0; !HasFailure(); calls += 1 + calls / 40) {
        SCOPED_TRACE(absl::StrCat("seed ", seed, ", failing after ", calls, " calls"));
        const Gauntlet gauntlet(seed, KernelTier::kReference);
        gauntlet.adversary().FailAfter(calls, failure);
        PlayThroughAFailure(gauntlet, expected);
        ExpectNothingLeft(gauntlet.adversary());
        if (!gauntlet.adversary().has_failed()) break;
        ++failures;
      }
    }
  }
  EXPECT_GT(failures, 1000);
}

TEST(ScatteredProgram, ServesSeveralThreadsAtOnce) {
  for (int seed = 700'000; seed < 700'030; ++seed) {
    SCOPED_TRACE(seed);
    const Gauntlet gauntlet(seed, KernelTier::kReference);
    const Scenario& scenario = gauntlet.scenario();
    const Scenario::Run& run = scenario.runs[0];
    constexpr int kThreads = 3;
    constexpr int kRuns = 4;
    const auto repeat = [&](Session& session, int runs) {
      for (int i = 0; i < runs; ++i)
        FunctionFor(session, scenario, run).Run(run.inputs).IgnoreError();
    };
    const std::unique_ptr<Session> alone = gauntlet.Open(ShufflingThreadPool(1)).value();
    repeat(*alone, kThreads * kRuns);
    const std::unique_ptr<Session> shared = gauntlet.Open(TbbPoolUnlessTsan(2)).value();
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) threads.emplace_back([&] { repeat(*shared, kRuns); });
    threads.clear();
    EXPECT_TRUE(std::ranges::equal(StateOf(*shared), StateOf(*alone), Identical));
    EXPECT_THAT(gauntlet.adversary().tally().violations, IsEmpty());
  }
}

}  // namespace
}  // namespace plait
