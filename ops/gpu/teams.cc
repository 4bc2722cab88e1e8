#include "ops/gpu/teams.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"

namespace plait::gpu {
namespace {

// How many neighbouring items must read neighbouring addresses for a GPU to merge their loads.
constexpr int kWarpSize = 32;
// How many of them fill the least that it reads at once.
constexpr int kSectorSize = 8;

// Each fold has shared memory of its own. That saves a barrier, and PoCL would otherwise put off
// reading one result until the next fold had overwritten it.
//
// Where a warp can exchange registers, its members fold theirs first, and shared memory holds only
// a total for each warp.
constexpr std::string_view kTeamMacros = R"cl(
#define FOR_MINE(j, begin, end) \
  UNROLL for (Index j = (begin) + member; j < (has_row ? (end) : 0); j += team_size)
#ifdef FROM_LANE
#define ACROSS_TEAM(value, COMBINE)                                                         \
  SHARED Total all_##value[GROUP_SIZE];                                                     \
  {                                                                                         \
    const int leader = ITEM - (member << gap_bits), past = leader + (team_size << gap_bits); \
    int step = 1 << gap_bits;                                                               \
    for (; step < 32 && leader + step < past; step *= 2) {                                  \
      const Total theirs = FROM_LANE(value, ITEM ^ step);                                   \
      value = COMBINE(value, theirs);                                                       \
    }                                                                                       \
    if (leader + step < past) {                                                             \
      all_##value[ITEM] = value;                                                            \
      BARRIER;                                                                              \
      value = all_##value[leader];                                                          \
      UNROLL for (int item = leader + step; item < past; item += step) {                    \
        const Total theirs = all_##value[item];                                             \
        value = COMBINE(value, theirs);                                                     \
      }                                                                                     \
    } else {                                                                                \
      value = FROM_LANE(value, leader);                                                     \
    }                                                                                       \
  }
#else
#define ACROSS_TEAM(value, COMBINE)                                                          \
  SHARED Total all_##value[GROUP_SIZE];                                                      \
  all_##value[ITEM] = value;                                                                 \
  BARRIER;                                                                                   \
  for (int span = team_size >> 1; span > 0; span >>= 1) {                                    \
    if (member < span) {                                                                     \
      const Total mine = all_##value[ITEM], theirs = all_##value[ITEM + (span << gap_bits)]; \
      all_##value[ITEM] = COMBINE(mine, theirs);                                             \
    }                                                                                        \
    BARRIER;                                                                                 \
  }                                                                                          \
  value = all_##value[ITEM - (member << gap_bits)]
#endif
)cl";

constexpr std::string_view kFindTeam = R"cl(
const int team_size = 1 << team_bits;
const int member = ITEM >> gap_bits & (team_size - 1);
const Index team = GROUP * (GROUP_SIZE >> team_bits) +
                   (ITEM >> (gap_bits + team_bits) << gap_bits) + (ITEM & ((1 << gap_bits) - 1));
const int has_row = team < rows;
const int leads = has_row && member == 0;
const Index row = LEAST(team, rows - 1);
)cl";

int PowerOfTwoFor(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(count, most))));
}

}  // namespace

Teams::Teams(const GpuLimits& limits, int64_t rows, int64_t length, bool side_by_side)
    : rows(rows) {
  // On a processor a team gains no speed, but its shorter sums are more accurate.
  const int64_t share = limits.is_processor ? 256 : limits.FitsAtOnce(rows * length) ? 1 : 4;
  // With few columns, narrower groups are more, and leave each item a shorter sum.
  const int width = limits.FitsAtOnce(rows * kWarpSize) ? kSectorSize : kWarpSize;
  const int most = side_by_side ? kGroupSize / PowerOfTwoFor(rows, width) : kGroupSize;
  size = PowerOfTwoFor(DivideUp(length, share), most);
  gap = side_by_side ? kGroupSize / size : 1;
}

void Teams::Launch(Steps& steps, Emitter emitter, DType total, std::string_view body) const {
  emitter.Declare(absl::StrCat("typedef ", Name(total), " Total;", kTeamMacros));
  emitter.Size("rows", rows);
  emitter.Size("team_bits", std::countr_zero(static_cast<unsigned>(size)));
  emitter.Size("gap_bits", std::countr_zero(static_cast<unsigned>(gap)));
  steps.Launch(std::move(emitter), groups(), absl::StrCat(kFindTeam, body));
}

}  // namespace plait::gpu
