// The kernels of "plait.IntegerMatMul". As in gemm.h, sizes are run-time values and weights have
// one layout, so a new shape costs no code and no packing.

#ifndef PLAIT_OPS_CPU_INTEGER_GEMM_H_
#define PLAIT_OPS_CPU_INTEGER_GEMM_H_

#include "ops/cpu/kernels.h"

namespace plait::cpu {

// It takes windows of up to three axes, and the filters of a dense product only if it can pack them
// ahead of the run.
bool AcceptsIntegerGemm(const OpContext& op);

KernelOr CreateIntegerGemm(const OpContext& op, const Kernels& kernels);
KernelOr CreateIntegerDepthwise(const OpContext& op, const Kernels& kernels);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_INTEGER_GEMM_H_
