// What each window of a convolution sees, as patches[pixels, groups, kernel..., channels / groups],
// with which it and its gradients are matrix products.

#ifndef PLAIT_OPS_GPU_PATCHES_H_
#define PLAIT_OPS_GPU_PATCHES_H_

#include <cstdint>

#include "ops/gpu/steps.h"

namespace plait::gpu {

// Patches are made and multiplied a band at a time, to bound the scratch. A processor's bands are
// small enough for its cache.
inline int64_t MostPatchElements(const GpuLimits& limits) {
  return limits.is_processor ? 1 << 20 : 1 << 23;
}

// Fills `patches` for the output pixels from `first` on.
void GatherPatches(Steps& steps, const ConvShape& conv, Operand x, int64_t first, int64_t pixels,
                   Operand patches);

// The reverse, for `images` whole images: each element of `x` is the sum of those that stand for
// it.
void SumPatches(Steps& steps, const ConvShape& conv, Operand patches, int64_t images, Operand x);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_PATCHES_H_
