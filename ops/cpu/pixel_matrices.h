// Sees a "plait.Conv" as matrices with a row for each pixel.

#ifndef PLAIT_OPS_CPU_PIXEL_MATRICES_H_
#define PLAIT_OPS_CPU_PIXEL_MATRICES_H_

#include "ops/cpu/gemm.h"
#include "ops/cpu/planes.h"
#include "ops/op_context.h"
#include "ops/window.h"

namespace plait::cpu {

inline bool HasChannelsLastWeights(const OpContext& op) {
  return op.attrs.Int("weights_last") != 0;
}

Dims KernelSizes(const OpContext& op);
Window ConvWindow(const OpContext& op);

// The output and the epilogue's inputs, with a column for each filter.
Planes PlanesOfPixels(const OpContext& op);

// The whole convolution, as one product for each group.
GemmProblem AsProduct(const OpContext& op);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PIXEL_MATRICES_H_
