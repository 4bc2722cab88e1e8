// What an op's gradient rule works with. Rules run once shapes are known, so they may use them.
//
// A rule emits the gradient of each input, in order, from those of the outputs:
//   kNoValue says that the gradient is zero;
//   an input past the end of the list has none, which is an error if it is asked for;
//   an elementwise op may leave a gradient in the shape of its output, to be summed for it.
// Whatever a rule emits and nobody asks for is dropped, and what it computes again is shared with
// the forward pass.
//
// The rule of a composite covers its first output. If a gradient reaches another, the op is
// differentiated through its decomposition.

#ifndef PLAIT_OPS_GRADIENT_H_
#define PLAIT_OPS_GRADIENT_H_

#include <string>

#include "ops/op_builder.h"
#include "ops/op_context.h"

namespace plait {

struct Backward {
  // kNoValue if it is left out.
  Value x(int i = 0) const { return i < std::ssize(inputs) ? inputs[i] : kNoValue; }
  Value y(int i = 0) const { return outputs[i]; }
  // kNoValue if nothing depends on that output. Something depends on one at least.
  Value dy(int i = 0) const { return i < std::ssize(gradients) ? gradients[i] : kNoValue; }

  OpBuilder& b;
  const OpContext& op;
  Values inputs;
  Values outputs;
  Values gradients;  // Of the outputs.
};

Value Filled(OpBuilder& b, const TensorType& type, double value);

// The i64 vector 0, 1, ... `count - 1`.
Value Iota(OpBuilder& b, int64_t count);

// Fails the run with `message` unless each element of the i64 tensor `x` is from 0 to `most`.
void RequireUpTo(OpBuilder& b, Value x, int64_t most, std::string message);

// The reverse of broadcasting: sums `x`, of shape `from`, down to shape `to`.
Value SumToShape(OpBuilder& b, Value x, Dims from, Dims to);

// The reverse of a Gather along `axis` of a tensor of shape `data`: sums each slice of `slices`
// into the position that `indices`, of `count` elements, gave it.
Value ScatterSum(OpBuilder& b, Value slices, Value indices, int64_t count, Dims data, int axis);

}  // namespace plait

#endif  // PLAIT_OPS_GRADIENT_H_
