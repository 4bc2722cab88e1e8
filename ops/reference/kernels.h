// The reference tier: the obvious loops, for every dtype. It is the oracle for the other tiers, and
// the fallback for ops that they lack.

#ifndef PLAIT_OPS_REFERENCE_KERNELS_H_
#define PLAIT_OPS_REFERENCE_KERNELS_H_

#include "ops/kernel.h"
#include "ops/op_context.h"

namespace plait::reference {

// `op` is a primitive whose shape rule has passed. The kernel uses one thread.
KernelOr CreateKernel(const OpContext& op);

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_KERNELS_H_
