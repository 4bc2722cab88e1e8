// Convolution by oneDNN, which generates code for each shape and so needs no matrix of patches.

#ifndef PLAIT_OPS_CPU_ONEDNN_CONVOLUTION_H_
#define PLAIT_OPS_CPU_ONEDNN_CONVOLUTION_H_

#include "ops/cpu/kernels.h"

namespace plait::cpu {

// The bare product of a "plait.Conv" with constant weights: no epilogue is applied. Null if oneDNN
// has no generated code for it.
KernelOr CreateOneDnnConvolution(const OpContext& op, const Kernels& kernels);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_ONEDNN_CONVOLUTION_H_
