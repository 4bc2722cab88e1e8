// A stack of matrix products with an epilogue, blocked for the caches and shared between threads.
// Sizes are run-time values and weights have one layout, so a new shape costs no code and no
// packing.

#ifndef PLAIT_OPS_CPU_GEMM_H_
#define PLAIT_OPS_CPU_GEMM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/packing.h"
#include "ops/cpu/patches.h"
#include "tensor/shape.h"

namespace plait::cpu {

// y[..., m, n] = sum over k of a[..., m, k] * b[..., k, n], where `a` and `b` are inputs 0 and 1 of
// an op, and the rest of its inputs belong to its epilogue.
struct GemmProblem {
  Shape shape;  // Of y.
  // Over `shape`, for each input and then for y. The last stride of y is 1, and that of `a` is not
  // used.
  std::vector<Strides> strides;

  // k runs through `segments` of `segment_depth` each. Only a convolution has more than one: its
  // taps.
  int64_t segments = 1;
  int64_t segment_depth = 0;
  int64_t a_depth_stride = 1;
  int64_t b_segment_stride = 0;
  int64_t b_depth_stride = 0;

  // If set, `a` is the matrix of an image's patches, which is gathered block by block.
  std::optional<Patches> patches;
};

Packing PackingOf(const GemmProblem& problem, const Simd& simd);

// Packs each distinct matrix of `b`, and points the problem's strides at the result.
absl::StatusOr<WeightCache::Packed> PackAll(const ValueInfo& b, const Packing& packing,
                                            WeightCache& cache, GemmProblem& problem);

// A `b` that the weight cache keeps is packed ahead of the run, and any other as it is used.
KernelOr CreateGemm(const OpContext& op, const Kernels& kernels, GemmProblem problem);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_GEMM_H_
