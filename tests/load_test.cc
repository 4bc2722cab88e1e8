// A short round of what //tests:soak does a million times.

#include "tests/load.h"

#include "device/cpu/test_thread_pool.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

void ExpectBearsALoad(SessionOptions options, uint64_t seed) {
  constexpr int64_t kRuns = 5000;
  options.max_cached_plans = 16;
  Load load(options, kRuns, testing::TempDir());
  ASSERT_EQ(load.Apply(/*threads=*/8, kRuns, seed), absl::OkStatus());
  EXPECT_EQ(load.Audit(), absl::OkStatus());
  for (const Load::Outcome outcome :
       {Load::kPrediction, Load::kStep, Load::kDynamicPrediction, Load::kDynamicStep,
        Load::kCancelled, Load::kLate, Load::kBadInput, Load::kAsynchronous, Load::kSwap,
        Load::kSnapshot, Load::kRelease}) {
    EXPECT_GT(load.count(outcome), 0) << load.Summary();
  }
  EXPECT_GT(load.count(Load::kPlan), 150) << "plans were evicted and made again";
}

TEST(Load, OnOneTbb) { ExpectBearsALoad({.pool = TbbPoolUnlessTsan(2)}, 1); }

TEST(Load, OnThreadsThatTakeTasksInAnyOrder) {
  ExpectBearsALoad({.pool = ShufflingThreadPool(4)}, 2);
}

TEST(Load, NoticesAWrongStateAndAStepThatNobodyTook) {
  Load load({.pool = TbbPoolUnlessTsan(1)}, /*most_swaps=*/0, testing::TempDir());
  ASSERT_TRUE(load.session().SetState("stamp", Tensor::Scalar<int64_t>(1)).ok());
  EXPECT_FALSE(load.Apply(1, 100, 0).ok());
  EXPECT_FALSE(load.Audit().ok());
}

}  // namespace
}  // namespace plait
