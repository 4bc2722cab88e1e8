// What other families use of the reducing one.

#ifndef PLAIT_OPS_GPU_REDUCTION_H_
#define PLAIT_OPS_GPU_REDUCTION_H_

#include <cstdint>
#include <functional>
#include <string>

#include "ops/gpu/steps.h"

namespace plait::gpu {

// Rows of terms, each of which comes to one result.
struct Terms {
  int64_t results, length;
  // Whether neighbours in memory are in different rows.
  bool side_by_side;
  // Statements that define `term`, which is number `j` in the row of `result`.
  std::function<std::string(Emitter&)> statements;
};

// Fills `y` with the sums of floating-point terms, over `divisor`.
void Sum(Steps& steps, const Terms& terms, Operand y, int64_t divisor = 1);

// Fills `y` with the sum of the rows of a dense matrix.
void SumRows(Steps& steps, Operand x, int64_t rows, int64_t columns, Operand y);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_REDUCTION_H_
