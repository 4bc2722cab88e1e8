// How the operands of an elementwise op lie over its result.

#ifndef PLAIT_OPS_CPU_BROADCAST_H_
#define PLAIT_OPS_CPU_BROADCAST_H_

#include <utility>
#include <vector>

#include "ops/cpu/planes.h"
#include "ops/op_context.h"

namespace plait::cpu {

// Its operands are the inputs, and then the output. Each has a column stride of 0 or 1.
inline Planes BroadcastPlanes(const OpContext& op) {
  Shape shape = op.output().shape;
  std::vector<Strides> strides;
  for (int i = 0; i < op.num_inputs(); ++i) strides.push_back(StridesOver(shape, op.shape(i)));
  strides.push_back(RowMajorStrides(shape));
  CollapseAxes(shape, absl::MakeSpan(strides));
  return {std::move(shape), std::move(strides)};
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_BROADCAST_H_
