#include "ops/gradient.h"

#include <algorithm>

#include "ops/axes.h"

namespace plait {

Value Filled(OpBuilder& b, const TensorType& type, double value) {
  const Value scalar = b.Cast(b.Constant(Tensor::Scalar(value)), type.dtype);
  return b.Op("Expand", {scalar, b.IntList(type.shape)});
}

Value Iota(OpBuilder& b, int64_t count) {
  const auto whole = [&](int64_t number) { return b.Constant(Tensor::Scalar(number)); };
  return b.Op("Range", {whole(0), whole(count), whole(1)});
}

void RequireUpTo(OpBuilder& b, Value x, int64_t most, std::string message) {
  const Value fits = b.Op("LessOrEqual", {x, b.IntList({most})});
  b.Op("plait.Require", {b.Op("And", {b.With("GreaterOrEqual", x, 0), fits})},
       {{"message", std::move(message)}});
}

Value SumToShape(OpBuilder& b, Value x, Dims from, Dims to) {
  const int64_t added = std::ssize(from) - std::ssize(to);
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] != (axis < added ? 1 : to[axis - added])) axes.push_back(axis);
  }
  return b.Reshape(axes.empty() ? x : b.Op("ReduceSum", {x, b.IntList(axes)}), to);
}

Value ScatterSum(OpBuilder& b, Value slices, Value indices, int64_t count, Dims data, int axis) {
  Shape listed(data.begin(), data.end());
  listed[axis] = count;
  Shape to_front = AxisRange(0, static_cast<int>(data.size()));
  std::rotate(to_front.begin(), to_front.begin() + axis, to_front.begin() + axis + 1);
  const Attributes size = {{"size", data[axis]}};
  const Values rows = {b.Cast(b.Reshape(indices, {count}), DType::kInt64),
                       b.Transpose(b.Reshape(slices, listed), to_front)};
  const Value sums = b.Op("plait.SpreadRows", b.Emit("plait.MergeRows", {rows, size, 2}), size);
  return b.Transpose(sums, InversePermutation(to_front));
}

}  // namespace plait
