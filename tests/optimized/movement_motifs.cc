#include <algorithm>
#include <utility>
#include <vector>

#include "tests/optimized/motifs.h"

namespace plait::motif {
namespace {

int64_t FromEitherEnd(Sketch& s, int64_t index, int64_t count) {
  return s.OneIn(3) ? index - count : index;
}

// A list of integers, which the plan is made for even when it is an input.
Var StaticList(Sketch& s, Dims values) {
  return s.OneIn(8) ? s.Input(Tensor::Vector<int64_t>(values)) : s.List(values);
}

Var Reshaped(Sketch& s, const Var& x, Shape shape) {
  if (x.value.elements() == 0) return s.Apply("Reshape", {x, s.List(shape)}, {{"allowzero", 1}});
  if (!shape.empty() && s.OneIn(3)) shape[s.Below(std::ssize(shape))] = -1;
  return s.Apply("Reshape", {x, StaticList(s, shape)});
}

Shape WithAxisSplit(Sketch& s, Shape shape, int64_t axis) {
  const int64_t outer = s.DivisorOf(shape[axis]);
  shape[axis] /= outer;
  shape.insert(shape.begin() + axis, outer);
  return shape;
}

}  // namespace

int64_t AnyAxis(Sketch& s, const Var& x) { return FromEitherEnd(s, s.Below(x.rank()), x.rank()); }

Shape SomeAxes(Sketch& s, const Var& x) {
  Shape axes = s.Permutation(x.rank());
  axes.resize(s.Between(0, x.rank()));
  for (int64_t& axis : axes) axis = FromEitherEnd(s, axis, x.rank());
  return axes;
}

Var Permuted(Sketch& s, const Var& x, Dims permutation) {
  return s.Apply("Transpose", {x}, {{"perm", Ints(permutation.begin(), permutation.end())}});
}

Var ViaTranspose(Sketch& s, const Tensor& value) {
  const Shape permutation = s.Permutation(value.rank());
  return Permuted(s, s.Parameter(*value.Transpose(InversePermutation(permutation)).Clone()),
                  permutation);
}

Var Transpose(Sketch& s, Var x) {
  return Permuted(s, x, s.OneIn(8) ? Shape() : s.Permutation(x.rank()));
}

Var Reshape(Sketch& s, Var x) {
  if (s.OneIn(8)) return s.Apply("Flatten", {x}, {{"axis", s.Between(0, x.rank())}});
  if (s.OneIn(8)) return s.Apply("Squeeze", {x});
  if (s.OneIn(8)) return s.Apply("Unsqueeze", {x, s.List({s.Between(0, x.rank())})});
  Shape shape = x.shape();
  do {
    if (shape.empty()) shape = {1};
    const int64_t axis = s.Below(std::ssize(shape));
    if (axis > 0 && (shape.size() > 4 || s.OneIn(2))) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      shape = WithAxisSplit(s, shape, axis);
    }
  } while (s.OneIn(2));
  return Reshaped(s, x, shape);
}

// Splits an axis in two, swaps some axes, and goes back to the first shape.
Var Shuffle(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const int64_t axis = s.Below(x.rank());
  const Var split = Reshaped(s, x, WithAxisSplit(s, x.shape(), axis));
  Shape permutation = s.OneIn(3) ? s.Permutation(x.rank() + 1) : AxisRange(0, x.rank() + 1);
  std::swap(permutation[axis], permutation[axis + 1]);
  const Var swapped = Permuted(s, split, permutation);
  return s.OneIn(3) ? s.Apply("Reshape", {swapped, s.Apply("Shape", {x})}, {{"allowzero", 1}})
                    : Reshaped(s, swapped, x.shape());
}

// Interleaves a few groups of the last axis, and perhaps cuts the result up again.
Var ColumnShuffle(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const int64_t groups = s.Between(2, 4), width = x.shape().back();
  std::vector<Var> parts = {x};
  while (std::ssize(parts) < groups) parts.push_back(s.Operand(x.value.type()));
  const Var whole = s.Apply("Concat", parts, {{"axis", -1}});
  Shape cut = x.shape(), permutation = AxisRange(0, x.rank() + 1);
  cut.insert(cut.end() - (s.OneIn(4) ? 0 : 1), groups);
  std::swap(permutation[x.rank() - 1], permutation[x.rank()]);
  Var y = Reshaped(s, Permuted(s, Reshaped(s, whole, cut), permutation), whole.shape());
  const int64_t first = s.Between(0, width);
  if (s.OneIn(3)) return y;
  if (s.OneIn(2)) return s.Apply("Slice", {y, s.List({first}), s.List({-1}), s.List({-1})});
  return s.ApplyForMany(2, "Split", {y, s.List({first, groups * width - first})},
                        {{"axis", -1}})[0];
}

Var Concat(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const int64_t axis = s.Below(x.rank());
  std::vector<Var> parts = {x};
  for (int64_t count = s.Between(0, 3); count > 0; --count) {
    TensorType type = x.value.type();
    type.shape[axis] = s.OneIn(2) ? type.shape[axis] : s.Between(0, type.shape[axis]);
    const Var part = s.OneIn(3)   ? Activation(s, x)
                     : s.OneIn(4) ? ViaTranspose(s, s.Data(type))
                                  : s.Operand(type);
    parts.insert(parts.begin() + s.Between(0, std::ssize(parts)), part);
  }
  return s.Apply("Concat", parts, {{"axis", FromEitherEnd(s, axis, x.rank())}});
}

Var Split(Sketch& s, Var x) {
  if (x.rank() == 0) return x;
  const int64_t axis = s.Below(x.rank());
  Shape sizes = {x.shape()[axis]};
  for (int64_t count = s.Between(1, 2); count > 0; --count) {
    sizes.push_back(s.OneIn(2) ? sizes[0] / 2 : s.Between(0, sizes[0]));
    sizes[0] -= sizes.back();
  }
  const Attributes attrs = {{"axis", FromEitherEnd(s, axis, x.rank())}};
  std::vector<Var> parts =
      s.ApplyForMany(std::ssize(sizes), "Split", {x, StaticList(s, sizes)}, attrs);
  if (s.OneIn(2)) return parts[0];
  parts[0] = Activation(s, parts[0]);
  std::ranges::reverse(parts);
  return s.Apply("Concat", parts, attrs);
}

Var Slice(Sketch& s, Var x) {
  const bool implicit = s.OneIn(4);
  const Shape axes = implicit ? AxisRange(0, s.Between(0, x.rank())) : SomeAxes(s, x);
  Shape starts, ends, steps;
  for (int64_t axis : axes) {
    const int64_t size = x.shape()[axis < 0 ? axis + x.rank() : axis];
    steps.push_back(s.Of({1, 1, 1, 2, 3, -1, -2}));
    const int64_t low = FromEitherEnd(s, s.Between(0, size / 3), size);
    const int64_t high = s.Between(size - size / 3, size + 1);
    starts.push_back(steps.back() > 0 ? low : high);
    ends.push_back(steps.back() > 0 ? high : s.OneIn(2) ? low : INT64_MIN);
  }
  return s.Apply("Slice", {x, StaticList(s, starts), s.List(ends), implicit ? Var() : s.List(axes),
                           s.List(steps)});
}

Var Pad(Sketch& s, Var x) {
  const bool implicit = s.OneIn(2);
  const Shape axes = implicit ? AxisRange(0, x.rank()) : SomeAxes(s, x);
  Shape pads(2 * axes.size());
  for (int64_t& pad : pads) pad = s.Of({0, 0, 0, 0, 0, 1, 2, -1});
  const Var value = s.OneIn(2) ? s.Operand({x.dtype(), {}}) : Var();
  return s.Apply("Pad", {x, StaticList(s, pads), value, implicit ? Var() : s.List(axes)},
                 {{"mode", s.Of({"constant", "constant", "reflect", "edge", "wrap"})}});
}

Var Expand(Sketch& s, Var x) {
  Shape shape = x.shape();
  if (s.OneIn(2)) shape.insert(shape.begin(), 1);
  for (int64_t& size : shape) {
    const int64_t room = (3 * s.budget() + 10) / std::max<int64_t>(NumElements(shape), 1);
    if (size == 1) size = s.Size(std::min<int64_t>(room, 40));
  }
  return s.Apply("Expand", {x, StaticList(s, shape)});
}

}  // namespace plait::motif
