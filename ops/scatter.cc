// Ops that put elements at given positions: the two scatters, and what is made of them or their
// like.

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/axes.h"
#include "ops/channels_last.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/operands.h"
#include "ops/window_gradient.h"

namespace plait {
namespace {

absl::Status CheckScatter(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "reduction", {"none", "add", "mul", "max", "min"}));
  if (op.attrs.String("reduction") == "none" || IsPlain(op.dtype(0))) return absl::OkStatus();
  return Unsupported("a reduction needs real numbers of a plain type, but ", op.Describe(0));
}

absl::StatusOr<Types> InferScatterElements(const OpContext& op) {
  RETURN_IF_ERROR(CheckScatter(op));
  RETURN_IF_ERROR(CheckShape(op, 2, op.shape(1)));
  RETURN_IF_ERROR(CheckElementIndices(op));
  return Types{op.type(0)};
}

absl::StatusOr<Types> InferScatterND(const OpContext& op) {
  RETURN_IF_ERROR(CheckScatter(op));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 1));
  RETURN_IF_ERROR(CheckMinRank(op, 1, 1));
  const int64_t depth = op.shape(1).back();
  if (depth > op.type(0).rank()) {
    return Invalid("the last axis of the indices may have a size of at most ", op.type(0).rank(),
                   ": ", op.Describe(1));
  }
  Shape updates(op.shape(1).begin(), op.shape(1).end() - 1);
  updates.insert(updates.end(), op.shape(0).begin() + depth, op.shape(0).end());
  RETURN_IF_ERROR(CheckShape(op, 2, updates));
  return Types{op.type(0)};
}

// Each rule gives the gradients of the data, the indices and the updates.
class ScatterBackward {
 public:
  ScatterBackward(Backward& g, std::string_view gather) : g_(g), b_(g.b), gather_(gather) {}

  Values Gradients() const {
    const std::string& reduction = g_.op.attrs.String("reduction");
    if (reduction == "add") return {g_.dy(), kNoValue, Gather(g_.dy())};
    return reduction == "none" ? OfAssignment() : reduction == "mul" ? OfProduct() : OfExtreme();
  }

 private:
  // The op itself, on the updates' numbers, says which of them was the last to reach each element.
  Values OfAssignment() const {
    const Value numbers = b_.Reshape(Iota(b_, g_.op.type(2).elements()), g_.op.shape(2));
    const Value last = Scatter("none", Filled(b_, {DType::kInt64, g_.op.shape(0)}, -1), numbers);
    return {Only(b_.With("Less", last, 0), g_.dy()), kNoValue,
            Only(b_.Op("Equal", {Gather(last), numbers}), Gather(g_.dy()))};
  }

  // An update's is the product of the other factors, which is not 0 only if none of those is.
  Values OfProduct() const {
    const Value zero = OneIfEqual(g_.x(2), b_.ScalarLike(0, g_.x()));
    const Value factors = b_.Op("Add", {g_.x(2), zero});
    const Value whole = Gather(Scatter("mul", b_.Op("Mul", {g_.dy(), g_.x()}), factors));
    const Value zeros = Gather(Scatter("add", Filled(b_, g_.op.type(0), 0), zero));
    return {Scatter("mul", g_.dy(), g_.x(2)), kNoValue,
            Only(b_.Op("Equal", {zeros, zero}), b_.Op("Div", {whole, factors}))};
  }

  // Ties share it evenly.
  Values OfExtreme() const {
    const Value kept = OneIfEqual(g_.x(), g_.y());
    const Value taken = OneIfEqual(g_.x(2), Gather(g_.y()));
    const Value share = b_.Op("Div", {g_.dy(), Scatter("add", kept, taken)});
    return {b_.Op("Mul", {kept, share}), kNoValue, b_.Op("Mul", {taken, Gather(share)})};
  }

  Value Scatter(const char* reduction, Value data, Value updates) const {
    return b_.Op(g_.op.def->name, {data, g_.x(1), updates},
                 g_.op.attrs.With({{"reduction", reduction}}));
  }
  Value Gather(Value data) const {
    return b_.Op(gather_, {data, g_.x(1)}, g_.op.attrs.Without("reduction"));
  }
  Value Only(Value condition, Value x) const {
    return b_.Op("Where", {condition, x, b_.ScalarLike(0, x)});
  }
  Value OneIfEqual(Value x, Value y) const {
    return Only(b_.Op("Equal", {x, y}), b_.ScalarLike(1, x));
  }

  Backward& g_;
  OpBuilder& b_;
  std::string_view gather_;  // The op that reads the positions that this one writes.
};

absl::StatusOr<int> HotAxis(const OpContext& op) {
  return NormalizeAxis(op.attrs.Int("axis"), op.type(0).rank() + 1);
}

absl::StatusOr<Types> InferOneHot(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  RETURN_IF_ERROR(CheckScalar(op, 1, kNumbers));
  RETURN_IF_ERROR(CheckShape(op, 2, {2}));
  ASSIGN_OR_RETURN(const int axis, HotAxis(op));
  const double depth = op.constant(1)->ToDoubles()[0];
  if (!(depth >= 0 && depth < 0x1p53)) return Invalid("depth ", depth, " is not a size");
  Shape shape = op.shape(0);
  shape.insert(shape.begin() + axis, static_cast<int64_t>(depth));
  return Types{{op.dtype(2), std::move(shape)}};
}

// As integers, with NaN and all that is below `least` out of any range.
Value HotIndices(OpBuilder& b, Value given, double least) {
  const Value indices = b.Cast(given, DType::kInt64);
  const Value usable =
      b.Op("And", {b.Op("Equal", {given, given}), b.With("GreaterOrEqual", indices, least)});
  return b.Op("Where",
              {usable, indices, b.Constant(Tensor::Scalar(std::numeric_limits<int64_t>::max()))});
}

// An index that is out of range writes the off value, at position 0.
Values DecomposeOneHot(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int64_t axis = *HotAxis(op);
  const auto depth = static_cast<double>(op.output().shape[axis]);
  const Value off = b.Op("Gather", {call.input(2), b.Constant(Tensor::Scalar(int64_t{0}))});
  const Value blank = b.Op("Expand", {off, b.IntList(op.output().shape)});
  if (op.output().elements() == 0) return {blank};
  const Value indices =
      b.Op("Unsqueeze", {HotIndices(b, call.input(0), -depth), b.IntList({axis})});
  const Value hot = b.Cast(b.With("Less", indices, depth), DType::kInt64);
  return {b.Op("ScatterElements",
               {blank, b.Op("Mul", {indices, hot}), b.Op("Gather", {call.input(2), hot})},
               {{"axis", axis}})};
}

// Before opset 11, every negative index was out of range.
Values UpgradeOneHot(OpBuilder& b, int /*opset*/, OpCall call) {
  if (call.input(0) != kNoValue) call.inputs[0] = HotIndices(b, call.input(0), 0);
  return b.Emit("OneHot", std::move(call));
}

// The window of an op that has explicit pads only.
absl::StatusOr<Window> PaddedWindow(const OpContext& op, Dims image, Dims kernel) {
  const Attributes missing = {{"auto_pad", "NOTSET"}, {"dilations", Ints()}};
  return ResolveWindow(missing.With(op.attrs), image, kernel);
}

absl::StatusOr<Types> InferMaxUnpool(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  RETURN_IF_ERROR(CheckShape(op, 1, op.shape(0)));
  // The image's size is not known yet, but any window fits in this one.
  constexpr int64_t kVast = int64_t{1} << 62;
  ASSIGN_OR_RETURN(const Window window, PaddedWindow(op, Shape(op.type(0).rank() - 2, kVast),
                                                     op.attrs.IntList("kernel_shape")));
  Shape covered = op.shape(0);
  for (int i = 2; const WindowAxis& axis : window) {
    const int64_t pads = op.has_input(2) ? 0 : axis.pad_begin + axis.pad_end;
    covered[i] = std::min(covered[i] - 1, kVast / axis.stride) * axis.stride + axis.kernel - pads;
    ++i;
  }
  if (!op.has_input(2)) return Types{{op.dtype(0), std::move(covered)}};

  ASSIGN_OR_RETURN(Shape shape, StaticInts(op, 2));
  if (shape.size() != covered.size() || Dims(shape).first(2) != Dims(covered).first(2)) {
    return Invalid("output_shape ", ToString(shape),
                   " must have the input's rank, batch and channels: ", op.Describe(0));
  }
  if (!std::ranges::equal(shape, covered, std::less_equal())) {
    return Unsupported("output_shape ", ToString(shape), " is larger than the ", ToString(covered),
                       " that the windows cover, and ONNX's text and tests disagree on which of "
                       "the two the indices count in");
  }
  return Types{{op.dtype(0), std::move(shape)}};
}

Values DecomposeMaxUnpool(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto flat = [&](int i) { return b.Reshape(call.input(i), {op.type(i).elements()}); };
  const Value zeros = Filled(b, {op.dtype(0), {op.output().elements()}}, 0);
  return {b.Reshape(b.Op("ScatterElements", {zeros, flat(1), flat(0)}), op.output().shape)};
}

// How the columns of a Col2Im lie over its image.
struct ColumnLayout {
  static absl::StatusOr<ColumnLayout> Of(const OpContext& op) {
    ASSIGN_OR_RETURN(const Shape image, StaticInts(op, 1));
    ASSIGN_OR_RETURN(const Shape block, StaticInts(op, 2));
    if (image.empty()) return Invalid("image_shape is empty");
    RETURN_IF_ERROR(Within("image_shape", TensorType{op.dtype(0), image}.Validate()));
    RETURN_IF_ERROR(Within("block_shape", TensorType{op.dtype(0), block}.Validate()));
    ASSIGN_OR_RETURN(const Window window, PaddedWindow(op, image, block));
    Shape blocks;
    for (const WindowAxis& axis : window) blocks.push_back(axis.output);
    RETURN_IF_ERROR(Within("the blocks", TensorType{op.dtype(0), blocks}.Validate()));
    return ColumnLayout{window, image, blocks, NumElements(block)};
  }

  Window window;
  Shape image, blocks;
  int64_t taps;
};

absl::StatusOr<Types> InferCol2Im(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  ASSIGN_OR_RETURN(const ColumnLayout layout, ColumnLayout::Of(op));
  const Shape& x = op.shape(0);
  if (x.size() != 3 || x[1] % layout.taps != 0 || x[2] != NumElements(layout.blocks)) {
    return Invalid("expected shape [batch,channels*", layout.taps, ",", NumElements(layout.blocks),
                   "], but ", op.Describe(0));
  }
  Shape shape = layout.image;
  shape.insert(shape.begin(), {x[0], x[1] / layout.taps});
  return Types{{op.dtype(0), std::move(shape)}};
}

Values DecomposeCol2Im(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const ColumnLayout layout = *ColumnLayout::Of(op);
  const Shape& result = op.output().shape;
  const Value columns =
      b.Reshape(call.input(0), {result[0], result[1], layout.taps, op.shape(0)[2]});
  Shape shape = layout.blocks;
  shape.insert(shape.begin(), result[0]);
  shape.insert(shape.end(), {layout.taps, result[1]});
  const Value patches = b.Reshape(b.Transpose(columns, {0, 3, 2, 1}), shape);
  return {b.Transpose(b.Op("plait.SumPatches", {patches}, AttributesOf(layout.window)),
                      ToChannelsFirst(op.output().rank()))};
}

absl::StatusOr<Types> InferReverseSequence(const OpContext& op) {
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  const int64_t batch = op.attrs.Int("batch_axis");
  const int64_t time = op.attrs.Int("time_axis");
  if (std::min(batch, time) != 0 || std::max(batch, time) != 1) {
    return Invalid("batch_axis and time_axis must be 0 and 1, in either order, not ", batch,
                   " and ", time);
  }
  RETURN_IF_ERROR(CheckShape(op, 1, {op.shape(0)[batch]}));
  return Types{op.type(0)};
}

// With the first two axes as one, each result is a whole slice of the input.
Values DecomposeReverseSequence(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {call.input(0)};
  const Shape& shape = op.shape(0);
  const int64_t time = op.attrs.Int("time_axis");
  const auto along = [&](int64_t axis, Value vector) {
    return b.Op("Unsqueeze", {vector, b.IntList({1 - axis})});
  };
  const Value lengths = along(1 - time, b.Cast(call.input(1), DType::kInt64));
  RequireUpTo(b, lengths, shape[time],
              absl::StrCat("a sequence length is not from 0 to ", shape[time]));
  Value from[] = {along(0, Iota(b, shape[0])), along(1, Iota(b, shape[1]))};
  const Value mirrored = b.Op("Sub", {b.With("Sub", lengths, 1), from[time]});
  // A bad length must not fail the Gather, which may run before the check.
  const Value bounded = b.With("Min", mirrored, static_cast<double>(shape[time] - 1));
  from[time] = b.Op("Where", {b.Op("Less", {from[time], lengths}), bounded, from[time]});
  const Value rows = b.Op("Add", {b.With("Mul", from[0], static_cast<double>(shape[1])), from[1]});
  Shape slices(shape.begin() + 1, shape.end());
  slices[0] *= shape[0];
  return {b.Op("Gather", {b.Reshape(call.input(0), slices), rows})};
}

absl::StatusOr<Types> InferEyeLike(const OpContext& op) {
  if (op.type(0).rank() != 2) return Invalid("expected a matrix, but ", op.Describe(0));
  if (op.attrs.Find("dtype") == nullptr) return Types{op.type(0)};
  ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op, "dtype"));
  return Types{{dtype, op.shape(0)}};
}

Values DecomposeEyeLike(OpBuilder& b, const OpContext& op, const OpCall& /*call*/) {
  const Value k = b.Constant(Tensor::Scalar(op.attrs.Int("k")));
  return {b.Op("Trilu", {b.Op("Trilu", {Filled(b, op.output(), 1), k}), k}, {{"upper", 0}})};
}

}  // namespace

void RegisterScatterOps(std::vector<OpDef>& ops) {
  ops.push_back(
      {.name = "ScatterElements",
       .inputs = {3},
       .attrs = {{"axis", 0}, {"reduction", "none"}},
       .any_dtype = true,
       .infer = InferScatterElements,
       .gradient = [](Backward& g) { return ScatterBackward(g, "GatherElements").Gradients(); }});
  ops.push_back(
      {.name = "ScatterND",
       .inputs = {3},
       .attrs = {{"reduction", "none"}},
       .any_dtype = true,
       .infer = InferScatterND,
       .gradient = [](Backward& g) { return ScatterBackward(g, "GatherND").Gradients(); }});
  ops.push_back(
      {.name = "Scatter",
       .inputs = {3},
       .attrs = {{"axis", 0}},
       .expand = [](OpBuilder& b, const OpCall& call) { return b.Emit("ScatterElements", call); }});
  ops.push_back({.name = "OneHot",
                 .inputs = {3},
                 .attrs = {{"axis", -1}},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .since = 11,
                 .upgrade = UpgradeOneHot,
                 .infer = InferOneHot,
                 .decompose = DecomposeOneHot});
  ops.push_back({.name = "MaxUnpool",
                 .inputs = {2, 3},
                 .attrs = {{"kernel_shape", Ints()}, {"pads", Ints()}, {"strides", Ints()}},
                 .required_attrs = {"kernel_shape"},
                 .static_inputs = {2},
                 .infer = InferMaxUnpool,
                 .decompose = DecomposeMaxUnpool});
  ops.push_back({.name = "Col2Im",
                 .inputs = {3},
                 .attrs = {{"dilations", Ints()}, {"pads", Ints()}, {"strides", Ints()}},
                 .static_inputs = {1, 2},
                 .infer = InferCol2Im,
                 .decompose = DecomposeCol2Im});
  ops.push_back({.name = "ReverseSequence",
                 .inputs = {2},
                 .attrs = {{"batch_axis", 1}, {"time_axis", 0}},
                 .any_dtype = true,
                 .infer = InferReverseSequence,
                 .decompose = DecomposeReverseSequence});
  ops.push_back({.name = "EyeLike",
                 .attrs = {{"dtype", 0}, {"k", 0}},
                 .optional_attrs = {"dtype"},
                 .type_only_inputs = {0},
                 .infer = InferEyeLike,
                 .decompose = DecomposeEyeLike});
}

}  // namespace plait
