// What other families use of the normalizing one.

#ifndef PLAIT_OPS_GPU_NORMALIZATION_H_
#define PLAIT_OPS_GPU_NORMALIZATION_H_

#include "ops/gpu/steps.h"

namespace plait::gpu {

// Both arrays are dense, and they may be the same one.
void Softmax(Steps& steps, Operand x, Operand y, Dims shape, int axis, bool logarithm);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_NORMALIZATION_H_
