// A short round of each fuzz target, with no guidance. `./dev fuzz` runs the long ones.

#include "gtest/gtest.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

class SeededRound : public testing::TestWithParam<const Target*> {};

TEST_P(SeededRound, TakesOrRefusesEachInput) {
  constexpr int kInputs = 4000;
  const Target& target = *GetParam();
  const std::vector<std::string> seeds = target.seeds({});
  int seeds_taken = 0;
  for (const std::string& seed : seeds) seeds_taken += target.Try(seed).ok();
  EXPECT_GT(seeds_taken, seeds.size() * 3 / 4);

  // With --gtest_shuffle, --gtest_random_seed chooses other inputs.
  Mutator mutator(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0);
  int taken = 0;
  for (int i = 0; i < kInputs; ++i) {
    std::string input = mutator.Among(seeds);
    for (int changes = 0; changes <= i % 3; ++changes) {
      target.mutate(input, mutator.Among(seeds), mutator);
    }
    taken += target.Try(input).ok();
  }
  // Changes that were all refused, or all harmless, would show little.
  EXPECT_GT(taken, kInputs / 50);
  EXPECT_LT(taken, kInputs * 3 / 4);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, SeededRound, testing::ValuesIn(kTargets),
                         [](const auto& info) { return std::string(info.param->name); });

}  // namespace
}  // namespace plait::fuzz
