// What other families use of the one that moves elements.

#ifndef PLAIT_OPS_GPU_MOVEMENT_H_
#define PLAIT_OPS_GPU_MOVEMENT_H_

#include "ops/gpu/steps.h"

namespace plait::gpu {

// Fills the dense array `to` from the view of `from` that has `shape` and `strides`.
void CopyView(Steps& steps, Operand from, Operand to, const Shape& shape, Strides strides);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_MOVEMENT_H_
