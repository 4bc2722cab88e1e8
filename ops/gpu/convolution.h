// What a convolution shares with its gradients.

#ifndef PLAIT_OPS_GPU_CONVOLUTION_H_
#define PLAIT_OPS_GPU_CONVOLUTION_H_

#include <optional>

#include "ops/gpu/steps.h"

namespace plait::gpu {

// The vendor's routine, if it has one and emitted kernels would not beat it.
std::optional<Routine> VendorConvolution(Steps& steps, ConvShape conv);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CONVOLUTION_H_
