// The vector loops under the sparse products, in float32 and float64. They use one thread. How the
// work is cut into ranges changes no bit of a result.

#ifndef PLAIT_OPS_CPU_SIMD_SPARSE_H_
#define PLAIT_OPS_CPU_SIMD_SPARSE_H_

#include <cstdint>

#include "tensor/sparse.h"

namespace plait::cpu {

// The dense matrices are row-major, and `columns` wide.
struct SparseWork {
  SparsePattern pattern;
  const void* a;  // The values, or for `sample` the matrix that the rows select from.
  const void* x;  // The matrix that the columns select from.
  void* y;
  int64_t columns;
};

struct SparseLoops {
  // For the widest vectors that the processor has, or with `portable` the baseline ones.
  static SparseLoops Select(bool portable, DType dtype, DType index_type, int64_t columns);

  // With rows of no more bytes than this, `scatter` writes them all, whatever its range: picking
  // out some would cost more than it saved.
  static constexpr int64_t kMostUnsharedBytes = 32;

  // It checks each coordinate as it comes to it, and returns false if one is out of range.
  using Loop = bool (*)(const SparseWork&, int64_t begin, int64_t end);

  // Each writes some rows of a "plait.SparseProduct". The first is for CSR. The second is for the
  // other layouts, and looks at every entry.
  Loop gather;
  Loop scatter;
  // Writes some entries of a "plait.SampledProduct". The layout is not CSC.
  Loop sample;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_SPARSE_H_
