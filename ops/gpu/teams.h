// Kernels that combine the elements of rows. Each row has a team of work items, from one item to a
// whole group. Its size is an argument, so that one source suits short rows and long ones, GPUs and
// processors.

#ifndef PLAIT_OPS_GPU_TEAMS_H_
#define PLAIT_OPS_GPU_TEAMS_H_

#include <cstdint>
#include <string_view>

#include "ops/gpu/steps.h"

namespace plait::gpu {

struct Teams {
  // `side_by_side` says that neighbours in memory are in different rows, as in a matrix's columns.
  Teams(const GpuLimits& limits, int64_t rows, int64_t length, bool side_by_side);

  int64_t groups() const { return DivideUp(rows, kGroupSize / size); }

  // Every item of a group must reach the end of `body`, which may use:
  //   row                          its team's row; the last one again for a team that has none;
  //   leads                        true in one item for each row;
  //   FOR_MINE(j, begin, end)      a loop over its share of those positions in the row;
  //   ACROSS_TEAM(value, COMBINE)  folds a variable of type `total` over the team, in a fixed
  //                                order, and gives every member the result.
  void Launch(Steps& steps, Emitter emitter, DType total, std::string_view body) const;

  int64_t rows;
  int size;  // A power of two.
  int gap;   // From one member to the next, among the items of a group.
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_TEAMS_H_
