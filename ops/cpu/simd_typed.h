// The vector loops for what is not float32 throughout: comparisons, logic, integers and casts. Like
// those of ops/cpu/simd.h, they are compiled for each instruction set and use one thread. Each
// gives the bits of the reference tier.

#ifndef PLAIT_OPS_CPU_SIMD_TYPED_H_
#define PLAIT_OPS_CPU_SIMD_TYPED_H_

#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"

namespace plait::cpu {

// Makes `count` results from as many elements of each operand. `y` may lie exactly on an operand of
// its type. False if it met a division by zero.
using MapLoop = bool (*)(const void* const* x, void* y, int64_t count);

// Sums down each column of a matrix. A negative `row_stride` goes up. `y` may be `x`.
struct RunningSum {
  const void* x;
  void* y;
  int64_t rows, columns, row_stride;
  bool exclusive;
};
using RunningSumLoop = void (*)(const RunningSum&);

// Each gives null if it has no such loop. All instruction sets have the same ones.
struct TypedSimd {
  // The widest table that the processor runs, or with `portable` the baseline one.
  static TypedSimd Select(bool portable);

  // `operand` is the dtype of the op's last input. Max and Min take two, and attributes have their
  // defaults.
  MapLoop (*find_map)(std::string_view op, DType operand, DType result);
  RunningSumLoop (*find_running_sum)(DType dtype);
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_TYPED_H_
