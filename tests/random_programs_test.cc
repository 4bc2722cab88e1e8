// Whatever the passes, the schedule and the arena do, a session gives what the interpreter gives.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/session.h"
#include "device/counting_allocator.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "gtest/gtest.h"
#include "tests/enclose.h"
#include "tests/history.h"
#include "tests/random_costs.h"
#include "tests/random_program.h"

namespace plait {
namespace {

struct Trial {
  const char* name;
  KernelTier tier;
  TensorSizes sizes;
  int first_seed, programs;
};

void PrintTo(const Trial& trial, std::ostream* out) { *out << trial.name; }

class RandomPrograms : public testing::TestWithParam<Trial> {
 protected:
  RandomPrograms() {
    context_->SetAllocator(MemoryKind::kDevice, std::make_shared<CountingAllocator>());
    for (int threads : {1, 2, 8}) {
      pools_.emplace_back(ShufflingThreadPool(threads), TbbPoolUnlessTsan(threads));
    }
  }

  // No two sessions get the same costs, and so the same schedule.
  std::unique_ptr<Session> Open(const Program& program, uint64_t seed,
                                const std::shared_ptr<ThreadPool>& pool) {
    const SessionOptions options = {.kernels = GetParam().tier,
                                    .seed = seed,
                                    .contexts = {context_},
                                    .pool = pool,
                                    .cost_model = std::make_shared<RandomCosts>(++sessions_)};
    return Session::Create(program, options).value();
  }

  std::shared_ptr<DeviceContext> context_ = CreateCpuContext();
  std::vector<std::pair<std::shared_ptr<ThreadPool>, std::shared_ptr<ThreadPool>>> pools_;
  uint64_t sessions_ = 0;
};

TEST_P(RandomPrograms, MatchTheInterpreterWithTheSameBitsOnAnySchedule) {
  const auto [name, tier, sizes, first_seed, programs] = GetParam();
  const bool exact = tier == KernelTier::kReference;
  int split_programs = 0;
  int failing_programs = 0;
  for (int seed = first_seed; seed < first_seed + programs; ++seed) {
    const Scenario scenario = RandomScenario(seed, sizes);
    const History expected = Interpret(scenario, seed);
    const History* rebase = exact ? nullptr : &expected;
    failing_programs += !std::ranges::all_of(expected, &Observation::ok);

    for (const auto& [shuffling, tbb] : pools_) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, " on ", tbb->threads(), " threads"));
      const std::unique_ptr<Session> session = Open(scenario.program, seed, shuffling);
      const History actual = Play(*session, scenario, rebase);
      ASSERT_TRUE(Agree(actual, expected, exact ? 0 : kTunedTolerance));
      ASSERT_TRUE(Agree(Play(*Open(scenario.program, seed, tbb), scenario, rebase), actual, 0));

      const Scenario::Run& run = scenario.runs[0];
      split_programs += tbb->threads() == 8 &&
                        FunctionFor(*session, scenario, run).Stats(run.inputs).value().strands > 1;
    }
  }
  EXPECT_GT(split_programs, programs / 2);
  EXPECT_GT(failing_programs, programs / 10);
  EXPECT_EQ(context_->Stats().in_use, 0);
}

TEST_P(RandomPrograms, MatchItWhenCutIntoSegmentsAndNestedBlocks) {
  const auto [name, tier, sizes, first_seed, programs] = GetParam();
  const bool exact = tier == KernelTier::kReference;
  for (int seed = first_seed; seed < first_seed + programs / 3; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Scenario scenario = RandomScenario(seed, sizes);
    AddDetours(scenario.program, seed);
    const History expected = Interpret(scenario, seed);
    Enclose(scenario.program, seed);
    const std::unique_ptr<Session> session =
        Open(scenario.program, seed, pools_[seed % pools_.size()].first);
    ASSERT_TRUE(Agree(Play(*session, scenario, exact ? nullptr : &expected), expected,
                      exact ? 0 : kTunedTolerance));
  }
  EXPECT_EQ(context_->Stats().in_use, 0);
}

INSTANTIATE_TEST_SUITE_P(
    , RandomPrograms,
    testing::Values(Trial{"Reference", KernelTier::kReference, TensorSizes::kSmall, 0, 1500},
                    Trial{"Tuned", KernelTier::kTuned, TensorSizes::kSmall, 100'000, 2500},
                    Trial{"Portable", KernelTier::kPortable, TensorSizes::kSmall, 200'000, 300},
                    Trial{"TunedAndLarge", KernelTier::kTuned, TensorSizes::kLarge, 300'000, 60}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace plait
