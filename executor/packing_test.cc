#include "executor/packing.h"

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

TEST(Packing, NeedsNoBytesForNoBlocks) {
  EXPECT_EQ(Pack({}).bytes, 0);
  EXPECT_EQ(PeakBytes({}), 0);
}

TEST(Packing, LetsAChainTakeTurnsInTwoPlaces) {
  EXPECT_THAT(Pack({{8, 0, 1}, {8, 1, 2}, {8, 2, 3}, {8, 3, 4}}).offsets, ElementsAre(0, 8, 0, 8));
}

TEST(Packing, PutsSmallBlocksWhereALargeOneWas) {
  EXPECT_THAT(Pack({{3, 1, 1}, {8, 0, 0}, {5, 1, 2}, {2, 0, 2}}).offsets, ElementsAre(5, 0, 0, 8));
}

std::vector<Lifetime> RandomLifetimes(int count, std::mt19937& random) {
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  const int times = 1 + below(count + 1);
  const int longest = 1 + below(times);
  std::vector<Lifetime> blocks(count);
  for (Lifetime& block : blocks) {
    const int first = below(times);
    block = {int64_t{64} * (1 + below(1 << below(8))), first, first + below(longest)};
  }
  return blocks;
}

int64_t CountPeak(const std::vector<Lifetime>& blocks) {
  int64_t peak = 0;
  for (const Lifetime& born : blocks) {
    int64_t live = 0;
    for (const auto [bytes, first, last] : blocks) {
      if (first <= born.first && born.first <= last) live += bytes;
    }
    peak = std::max(peak, live);
  }
  return peak;
}

TEST(Packing, KeepsLiveBlocksApartAndWastesLittle) {
  std::mt19937 random(1);
  int64_t used = 0;
  int64_t needed = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const std::vector<Lifetime> blocks =
        RandomLifetimes(trial % 100 == 0 ? 2000 : trial % 60, random);
    const auto [offsets, bytes] = Pack(blocks);
    for (size_t a = 0; a < blocks.size(); ++a) {
      ASSERT_TRUE(offsets[a] >= 0 && offsets[a] % 64 == 0 && offsets[a] + blocks[a].bytes <= bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool in_time = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
        const bool in_space =
            offsets[a] < offsets[b] + blocks[b].bytes && offsets[b] < offsets[a] + blocks[a].bytes;
        ASSERT_FALSE(in_time && in_space)
            << "blocks " << a << " and " << b << " of trial " << trial;
      }
    }
    ASSERT_EQ(PeakBytes(blocks), CountPeak(blocks));
    used += bytes;
    needed += PeakBytes(blocks);
  }
  EXPECT_LT(used, 1.1 * needed);
}

// So many that searching for the lowest gaps is given up.
TEST(Packing, KeepsVeryManyLongLivedBlocksApart) {
  constexpr int kCount = 60'000;
  std::mt19937 random(1);
  std::vector<Lifetime> blocks;
  std::vector<std::vector<int>> dying(kCount);
  for (int i = 0; i < kCount; ++i) {
    const int last = i + static_cast<int>(random() % (kCount - i));
    blocks.push_back({static_cast<int64_t>(64 * (1 + random() % 16)), i, last});
    dying[last].push_back(i);
  }
  const auto [offsets, bytes] = Pack(blocks);
  std::map<int64_t, int64_t> live = {{-1, 0}, {bytes, bytes}};  // Where each begins and ends.
  for (int i = 0; i < kCount; ++i) {
    const auto above = live.upper_bound(offsets[i]);
    ASSERT_NE(above, live.end());
    ASSERT_LE(std::prev(above)->second, offsets[i]);
    ASSERT_LE(offsets[i] + blocks[i].bytes, above->first);
    live[offsets[i]] = offsets[i] + blocks[i].bytes;
    for (int dead : dying[i]) live.erase(offsets[dead]);
  }
  EXPECT_LT(bytes, 1.1 * PeakBytes(blocks));
}

// Each layer reads a copy of all the results so far, as in a DenseNet.
TEST(Packing, WastesNothingOnAGrowingConcatenation) {
  constexpr int64_t kUnit = 1 << 16;
  constexpr int kLayers = 6, kEnd = 4 * kLayers + 1;
  std::vector<Lifetime> blocks = {{2 * kUnit, 0, kEnd}, {8 * kUnit, kEnd, kEnd + 2}};
  for (int i = 0; i < kLayers; ++i) {
    blocks.push_back({(2 + i) * kUnit, 4 * i + 1, 4 * i + 3});
    blocks.push_back({4 * kUnit, 4 * i + 3, 4 * i + 4});
    blocks.push_back({kUnit, 4 * i + 4, kEnd});
  }
  EXPECT_EQ(Pack(blocks).bytes, PeakBytes(blocks));
}

}  // namespace
}  // namespace plait
