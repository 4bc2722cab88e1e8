// Ops that cut tensors along their axes, or join and extend them.

#include "ops/slice.h"

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

// Above the size of any tensor, and far from overflowing.
constexpr int64_t kHuge = int64_t{1} << 60;

SliceAxis ClampSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {0, 0, 1};
  step = std::clamp(step, -size, size);
  const int64_t backward = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - backward);
  end = std::clamp(end < 0 ? end + size : end, -backward, size - backward);
  const int64_t distance = backward ? start - end : end - start;
  if (distance <= 0) return {0, 0, 1};
  const int64_t count = (distance - 1) / std::abs(step) + 1;
  return {start, count, count > 1 ? step : 1};
}

absl::StatusOr<Types> InferSlice(const OpContext& op) {
  ASSIGN_OR_RETURN(SliceView view, ResolveSliceView(op));
  return Types{{op.dtype(0), std::move(view.shape)}};
}

std::optional<ByteOffsets> SliceViews(const OpContext& op) {
  const SliceView view = *ResolveSliceView(op);
  if (!IsOneRun(view.shape, view.strides)) return std::nullopt;
  return ByteOffsets{view.offset * SizeOf(op.dtype(0))};
}

Values SliceGradient(Backward& g) {
  OpBuilder& b = g.b;
  const SliceAxes axes = *ResolveSlice(g.op);
  Value dx = g.dy();
  Shape shape = g.op.output().shape;
  Shape pads(2 * axes.size(), 0);
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const auto [start, count, step] = axes[axis];
    const int64_t size = g.op.shape(0)[axis];
    if (step == 1) {
      pads[axis] = start;
      pads[axes.size() + axis] = size - start - count;
    } else {
      shape[axis] = size;
      const Value taken = b.With("Add", b.With("Mul", Iota(b, count), step), start);
      dx = ScatterSum(b, dx, taken, count, shape, axis);
    }
  }
  return {shape == g.op.shape(0) ? dx : b.Op("Pad", {dx, b.IntList(pads)})};
}

absl::StatusOr<Shape> SplitSizes(const OpContext& op, int axis) {
  const int64_t size = op.shape(0)[axis];
  const bool counted = op.attrs.Find("num_outputs") != nullptr;
  if (counted && (op.has_input(1) || op.attrs.Int("num_outputs") != op.num_outputs)) {
    return Invalid("num_outputs must be the number of outputs, ", op.num_outputs,
                   ", and cannot be given with a list of sizes");
  }
  Shape sizes(op.num_outputs, DivideUp(size, op.num_outputs));
  if (counted) sizes.back() = size - sizes[0] * (op.num_outputs - 1);
  if (op.has_input(1)) {
    ASSIGN_OR_RETURN(sizes, StaticInts(op, 1));
  }
  int64_t left = size;
  for (int64_t part : sizes) left = part < 0 || part > left ? -1 : left - part;
  if (left != 0 || sizes.size() != op.num_outputs) {
    return Invalid("cannot split axis ", axis, " into ", op.num_outputs, " parts of sizes ",
                   ToString(sizes), ": ", op.Describe(0));
  }
  return sizes;
}

absl::StatusOr<Types> InferSplit(const OpContext& op) {
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  ASSIGN_OR_RETURN(const Shape sizes, SplitSizes(op, axis));
  Types types(sizes.size(), op.type(0));
  for (size_t i = 0; i < sizes.size(); ++i) types[i].shape[axis] = sizes[i];
  return types;
}

absl::StatusOr<Types> InferConcat(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kAnyDType));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  Shape shape = op.shape(0);
  int64_t total = 0;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.shape(i).size() == shape.size()) shape[axis] = op.shape(i)[axis];
    if (op.shape(i) != shape) {
      return Invalid("shapes may differ only on axis ", axis, ": ", op.Describe(0), ", ",
                     op.Describe(i));
    }
    total = std::min(total + shape[axis], kHuge);
  }
  shape[axis] = total;
  return Types{{op.dtype(0), std::move(shape)}};
}

Values SplitGradient(Backward& g) {
  Values pieces = g.gradients;
  for (int i = 0; i < g.op.num_outputs; ++i) {
    if (pieces[i] == kNoValue) pieces[i] = Filled(g.b, g.op.output(i), 0);
  }
  return {g.b.Op("Concat", pieces, {{"axis", g.op.attrs.Int("axis")}})};
}

Values ConcatGradient(Backward& g) {
  const int axis = *AxisOf(g.op);
  Shape sizes;
  for (int i = 0; i < g.op.num_inputs(); ++i) sizes.push_back(g.op.shape(i)[axis]);
  return g.b.Emit("Split", {{g.dy(), g.b.IntList(sizes)}, g.op.attrs, g.op.num_inputs()});
}

// Where the `count` pieces of a Split or a Concat begin in the whole, if each is one run of it.
template <typename PieceType>
std::optional<ByteOffsets> PieceOffsets(const OpContext& op, int count, PieceType piece) {
  if (count > 1 && NumElements(Dims(op.shape(0)).first(*AxisOf(op))) > 1) return std::nullopt;
  ByteOffsets offsets = {0};
  for (int i = 0; i + 1 < count; ++i) offsets.push_back(offsets.back() + piece(i).bytes());
  return offsets;
}

std::optional<ByteOffsets> SplitViews(const OpContext& op) {
  return PieceOffsets(op, op.num_outputs, [&](int i) { return op.output(i); });
}

std::optional<ByteOffsets> ConcatParts(const OpContext& op) {
  return PieceOffsets(op, op.num_inputs(), [&](int i) { return op.type(i); });
}

absl::StatusOr<Types> InferPad(const OpContext& op) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "mode", {"constant", "reflect", "edge", "wrap"}));
  RETURN_IF_ERROR(CheckScalar(op, 2, kAnyDType));
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
  }
  ASSIGN_OR_RETURN(const PadAxes axes, ResolvePad(op));
  Shape shape;
  for (const PadAxis& axis : axes) {
    shape.push_back(axis.before + axis.count + axis.after);
    if (axis.count == 0 && shape.back() > 0 && op.attrs.String("mode") != "constant") {
      return Invalid("an empty axis can only be padded with a constant: ", op.Describe(0));
    }
  }
  return Types{{op.dtype(0), std::move(shape)}};
}

Values PadGradient(Backward& g) {
  OpBuilder& b = g.b;
  if (g.op.attrs.String("mode") == "constant") {
    const Value back = b.Op("Neg", {b.Cast(g.x(1), DType::kInt64)});
    const Value dx = b.Op("Pad", {g.dy(), back, kNoValue, g.x(3)});
    if (!g.op.has_input(2)) return {dx};
    const Value margins = b.Op("Sub", {b.Op("ReduceSum", {g.dy()}), b.Op("ReduceSum", {dx})});
    return {dx, kNoValue, b.Reshape(margins, g.op.shape(2))};
  }
  // Padding the positions along an axis says where each result came from.
  Value dx = g.dy();
  Shape shape = g.op.output().shape;
  const PadAxes axes = *ResolvePad(g.op);
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const auto [start, count, before, after] = axes[axis];
    const int64_t padded = std::exchange(shape[axis], g.op.shape(0)[axis]);
    if (count == padded && count == shape[axis]) continue;
    const Value kept = b.With("Add", Iota(b, count), start);
    const Value sources = b.Op("Pad", {kept, b.IntList({before, after})}, g.op.attrs);
    dx = ScatterSum(b, dx, sources, padded, shape, axis);
  }
  return {dx, kNoValue, kNoValue};
}

}  // namespace

absl::StatusOr<SliceAxes> ResolveSlice(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape starts, StaticInts(op, 1));
  ASSIGN_OR_RETURN(const Shape ends, StaticInts(op, 2));
  if (starts.size() > op.shape(0).size()) {
    return Invalid("there are more starts than axes: ", op.Describe(1), ", ", op.Describe(0));
  }
  const int count = static_cast<int>(starts.size());
  ASSIGN_OR_RETURN(const Shape axes, ListedAxes(op, 3, AxisRange(0, count)));
  ASSIGN_OR_RETURN(const Shape steps, op.has_input(4) ? StaticInts(op, 4) : Shape(count, 1));
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    return Invalid("starts ", ToString(starts), ", ends ", ToString(ends), ", axes ",
                   ToString(axes), " and steps ", ToString(steps), " differ in length");
  }
  SliceAxes result;
  for (int64_t size : op.shape(0)) result.push_back({0, size, 1});
  for (int i = 0; i < count; ++i) {
    if (steps[i] == 0) return Invalid("the step on axis ", axes[i], " is zero");
    result[axes[i]] = ClampSlice(op.shape(0)[axes[i]], starts[i], ends[i], steps[i]);
  }
  return result;
}

absl::StatusOr<SliceView> ResolveSliceView(const OpContext& op) {
  ASSIGN_OR_RETURN(const SliceAxes axes, ResolveSlice(op));
  SliceView view{.strides = RowMajorStrides(op.shape(0))};
  for (size_t i = 0; i < axes.size(); ++i) {
    view.offset += axes[i].start * view.strides[i];
    view.shape.push_back(axes[i].count);
    view.strides[i] *= axes[i].step;
  }
  if (NumElements(view.shape) == 0) view.offset = 0;
  return view;
}

SliceView TileView(const OpContext& op) {
  const Shape& sizes = op.shape(0);
  const Strides dense = RowMajorStrides(sizes);
  SliceView view;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    view.shape.insert(view.shape.end(), {op.output().shape[axis] / sizes[axis], sizes[axis]});
    view.strides.insert(view.strides.end(), {0, dense[axis]});
  }
  return view;
}

absl::StatusOr<PadAxes> ResolvePad(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape pads, StaticInts(op, 1));
  ASSIGN_OR_RETURN(const Shape axes, ListedAxes(op, 3, AxisRange(0, op.type(0).rank())));
  if (pads.size() != 2 * axes.size()) {
    return Invalid("expected ", 2 * axes.size(), " pads, not ", ToString(pads), ": ",
                   op.Describe(0));
  }
  PadAxes result;
  for (int64_t size : op.shape(0)) result.push_back({0, size, 0, 0});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = std::clamp(pads[i], -kHuge, kHuge);
    const int64_t after = std::clamp(pads[axes.size() + i], -kHuge, kHuge);
    PadAxis& axis = result[axes[i]];
    axis.before = std::max<int64_t>(before, 0);
    axis.after = std::max<int64_t>(after, 0);
    axis.start = axis.before - before;
    axis.count -= axis.start + (axis.after - after);
    if (axis.count < 0) {
      return Invalid("pads ", ToString(pads), " remove more than there is: ", op.Describe(0));
    }
  }
  return result;
}

void RegisterSliceOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Slice",
                 .inputs = {3, 5},
                 .static_inputs = {1, 2, 3, 4},
                 .any_dtype = true,
                 .since = 10,
                 .upgrade = MoveAttrsToInputs(
                     "Slice", {{"starts", Ints()}, {"ends", Ints()}, {"axes", Ints()}}),
                 .infer = InferSlice,
                 .gradient = SliceGradient,
                 .cost = CostOfSelection,
                 .views = SliceViews});
  ops.push_back({.name = "Split",
                 .inputs = {1, 2},
                 .outputs = {1, kVariadic},
                 .attrs = {{"axis", 0}, {"num_outputs", 0}},
                 .optional_attrs = {"num_outputs"},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .since = 13,
                 .upgrade = MoveAttrsToInputs("Split", {{"split", Ints()}}),
                 .infer = InferSplit,
                 .gradient = SplitGradient,
                 .views = SplitViews});
  ops.push_back({.name = "Concat",
                 .inputs = {1, kVariadic},
                 .attrs = {{"axis", 0}},
                 .required_attrs = {"axis"},
                 .any_dtype = true,
                 .infer = InferConcat,
                 .gradient = ConcatGradient,
                 .parts = ConcatParts});
  ops.push_back({.name = "Pad",
                 .inputs = {2, 4},
                 .attrs = {{"mode", "constant"}},
                 .static_inputs = {1, 3},
                 .any_dtype = true,
                 .since = 11,
                 .upgrade = MoveAttrsToInputs("Pad", {{"pads", Ints()}, {"value", 0.0F}}),
                 .infer = InferPad,
                 .gradient = PadGradient});
}

}  // namespace plait
