// What softmax and the normalization layers share.

#ifndef PLAIT_OPS_NORMALIZATION_H_
#define PLAIT_OPS_NORMALIZATION_H_

#include "absl/functional/function_ref.h"
#include "ops/op_def.h"

namespace plait {

// An `OpDef::cost`.
inline auto FlopsPerElement(double flops) {
  return [flops](const OpContext& op) {
    return CostWithFlops(op, flops * static_cast<double>(op.output().elements()));
  };
}

// The root of `variance` plus the attribute `epsilon`.
Value Deviation(OpBuilder& b, const OpContext& op, Value variance);

// The norms of input 0, which is `x`, of the order that the attribute `p` gives. `sum` adds up the
// powers that each is made of. They have the widened dtype, and no gradient where they are 0.
Value LpNorm(OpBuilder& b, const OpContext& op, Value x, absl::FunctionRef<Value(Value)> sum);

// Every input but the first holds one number for each of its channels.
absl::StatusOr<Types> InferPerChannel(const OpContext& op, int min_rank);

// `x * scale + shift`, where those two are vectors over the channels of input 0.
Value ScaleChannels(OpBuilder& b, const OpContext& op, Value x, Value scale, Value shift);

}  // namespace plait

#endif  // PLAIT_OPS_NORMALIZATION_H_
