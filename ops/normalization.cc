// Softmax, and the normalization layers.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

auto FlopsPerElement(double flops) {
  return [flops](const OpContext& op) {
    return CostWithFlops(op, flops * static_cast<double>(op.output().elements()));
  };
}

absl::StatusOr<Types> InferSoftmax(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(AxisOf(op).status());
  return Types{op.type(0)};
}

Value SumAlong(OpBuilder& b, const OpContext& op, Value x) {
  return b.Op("ReduceSum", {x, b.IntList({*AxisOf(op)})});
}

Values SoftmaxGradient(Backward& g) {
  return {g.b.Op("plait.SoftmaxGradient", {g.dy(), g.y()}, g.op.attrs)};
}

Values DecomposeSoftmaxGradient(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value mean = SumAlong(b, op, b.Op("Mul", call.inputs));
  return {b.Op("Mul", {b.Op("Sub", {call.input(0), mean}), call.input(1)})};
}

Values LogSoftmaxGradient(Backward& g) {
  const Value share = g.b.Op("Mul", {g.b.Op("Exp", {g.y()}), SumAlong(g.b, g.op, g.dy())});
  return {g.b.Op("Sub", {g.dy(), share})};
}

// Before opset 13, a row was everything from `axis` on, and `axis` was 1 by default.
auto UpgradeSoftmax(std::string_view type) {
  return [type](OpBuilder& b, int /*opset*/, OpCall call) -> Values {
    const AttrValue* axis = call.attrs.Find("axis");
    const int64_t* number = std::get_if<int64_t>(axis);
    if (number != nullptr && *number == -1) return b.Emit(type, std::move(call));
    const Value rows = b.Op("Flatten", call.inputs, call.attrs);
    return {b.Op("Reshape", {b.Op(type, {rows}), b.Op("Shape", call.inputs)}, {{"allowzero", 1}})};
  };
}

absl::StatusOr<Types> InferLrn(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  if (op.attrs.Int("size") < 1) return Invalid("size must be positive, not ", op.attrs.Int("size"));
  return Types{op.type(0)};
}

// For each channel, the sum of those from `back` before it to `ahead` after it.
Value SumOfNeighbours(OpBuilder& b, const OpContext& op, Value x, int64_t back, int64_t ahead) {
  const int64_t channels = op.shape(0)[1];
  Values terms;
  for (int64_t shift = -std::min(back, channels - 1); shift <= std::min(ahead, channels - 1);
       ++shift) {
    terms.push_back(b.Op("Pad", {x, b.IntList({-shift, shift}), kNoValue, b.IntList({1})}));
  }
  return b.Op("Sum", terms);
}

Values LrnGradient(Backward& g) {
  OpBuilder& b = g.b;
  const int64_t size = g.op.attrs.Int("size");
  const double scale = g.op.attrs.Float("alpha") / static_cast<double>(size);
  const double beta = g.op.attrs.Float("beta");
  const Value squares =
      SumOfNeighbours(b, g.op, b.Op("Mul", {g.x(), g.x()}), (size - 1) / 2, size / 2);
  const Value base = b.With("Add", b.With("Mul", squares, scale), g.op.attrs.Float("bias"));
  const Value pull = b.Op("Div", {b.Op("Mul", {g.dy(), g.y()}), base});
  const Value pulls = SumOfNeighbours(b, g.op, pull, size / 2, (size - 1) / 2);
  return {b.Op("Sub", {b.Op("Mul", {g.dy(), b.With("Pow", base, -beta)}),
                       b.With("Mul", b.Op("Mul", {g.x(), pulls}), 2 * scale * beta)})};
}

Value Convert(OpBuilder& b, Value x, DType from, DType to) {
  return from == to ? x : b.Op("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

Value Deviation(OpBuilder& b, const OpContext& op, Value variance) {
  return b.Op("Sqrt", {b.Op("Add", {variance, b.ScalarLike(op.attrs.Float("epsilon"), variance)})});
}

// `value` has the dtype of the input, and the statistics have the widened one.
struct Standardized {
  Value value, mean, deviation;
};

// Gives input 0 zero mean and unit variance over the axes from `first_axis` on.
Standardized Standardize(OpBuilder& b, const OpContext& op, const OpCall& call, int first_axis) {
  const DType wide = Widened(op.dtype(0));
  const Value x = Convert(b, call.input(0), op.dtype(0), wide);
  const Value axes = b.IntList(AxisRange(first_axis, op.type(0).rank()));
  const Value mean = b.Op("ReduceMean", {x, axes});
  const Value centered = b.Op("Sub", {x, mean});
  const Value variance = b.Op("ReduceMean", {b.Op("Mul", {centered, centered}), axes});
  const Value deviation = Deviation(b, op, variance);
  return {Convert(b, b.Op("Div", {centered, deviation}), wide, op.dtype(0)), mean, deviation};
}

absl::StatusOr<Types> InferLayerNorm(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  if (op.attrs.Int("stash_type") != 1) return Unsupported("only stash_type=1 is supported");
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (BroadcastShapes(op.shape(0), op.shape(i)) != op.shape(0)) {
      return Invalid("a parameter does not broadcast to the input: ", op.Describe(i), ", ",
                     op.Describe(0));
    }
  }
  TensorType statistic = {DType::kFloat32, op.shape(0)};
  std::fill(statistic.shape.begin() + axis, statistic.shape.end(), 1);
  Types types = {op.type(0)};
  types.resize(op.num_outputs, statistic);
  return types;
}

Values DecomposeLayerNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Standardized x = Standardize(b, op, call, *AxisOf(op));
  const Value scaled = b.Op("Mul", {x.value, call.input(1)});
  Values results = {op.has_input(2) ? b.Op("Add", {scaled, call.input(2)}) : scaled};
  const auto stash = [&](Value v) { return Convert(b, v, Widened(op.dtype(0)), DType::kFloat32); };
  if (op.num_outputs > 1) results.push_back(stash(x.mean));
  if (op.num_outputs > 2) results.push_back(stash(b.Op("Reciprocal", {x.deviation})));
  return results;
}

Values LayerNormGradient(Backward& g) {
  if (!g.OnlyThroughFirstOutput()) return {};
  Values gradients = g.b.Emit("plait.LayerNormGradient", {{g.x(), g.x(1), g.dy()}, g.op.attrs, 2});
  if (g.op.has_input(2)) gradients.push_back(SumToShape(g.b, g.dy(), g.op.shape(0), g.op.shape(2)));
  return gradients;
}

// From x, the scale and dy: the gradients of the first two.
Values DecomposeLayerNormGradient(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType wide = Widened(op.dtype(0));
  const auto widened = [&](Value x) { return Convert(b, x, op.dtype(0), wide); };
  const Standardized x = Standardize(b, op, call, *AxisOf(op));
  const Value axes = b.IntList(AxisRange(*AxisOf(op), op.type(0).rank()));
  const Value normal = widened(x.value);
  const Value dy = widened(call.input(2));
  const Value pull = b.Op("Mul", {dy, widened(call.input(1))});
  const Value along = b.Op("ReduceMean", {b.Op("Mul", {pull, normal}), axes});
  const Value centered = b.Op("Sub", {pull, b.Op("ReduceMean", {pull, axes})});
  const Value dx =
      b.Op("Div", {b.Op("Sub", {centered, b.Op("Mul", {normal, along})}), x.deviation});
  const Value dscale = SumToShape(b, b.Op("Mul", {dy, normal}), op.shape(0), op.shape(1));
  return {Convert(b, dx, wide, op.dtype(0)), Convert(b, dscale, wide, op.dtype(0))};
}

// Every input but the first holds one number for each of its channels.
absl::StatusOr<Types> InferPerChannel(const OpContext& op, int min_rank) {
  RETURN_IF_ERROR(CheckMinRank(op, 0, min_rank));
  for (int i = 0; i < op.num_inputs(); ++i) {
    RETURN_IF_ERROR(CheckDType(op, i, kFloats));
    if (i > 0) {
      RETURN_IF_ERROR(CheckShape(op, i, {op.shape(0)[1]}));
    }
  }
  return Types{op.type(0)};
}

// `x * scale + shift`, where those two are vectors over the channels of input 0.
Value ScaleChannels(OpBuilder& b, const OpContext& op, Value x, Value scale, Value shift) {
  Shape column(op.type(0).rank() - 1, 1);
  column[0] = -1;
  const Value shape = b.IntList(column);
  const Value scaled = b.Op("Mul", {x, b.Op("Reshape", {scale, shape})});
  return b.Op("Add", {scaled, b.Op("Reshape", {shift, shape})});
}

absl::StatusOr<Types> InferInstanceNorm(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  return InferPerChannel(op, 3);
}

Values DecomposeInstanceNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  return {ScaleChannels(b, op, Standardize(b, op, call, 2).value, call.input(1), call.input(2))};
}

absl::StatusOr<Types> InferBatchNorm(const OpContext& op) {
  if (op.attrs.Int("training_mode") != 0 || op.num_outputs > 1) {
    return Unsupported("in training mode it needs training_mode=1, and at most 3 outputs");
  }
  if (op.attrs.Int("spatial") != 1) return Unsupported("only spatial=1 is supported");
  return InferPerChannel(op, 2);
}

// The scale and the shift depend on the parameters alone, so that they fold.
Values DecomposeBatchNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType wide = Widened(op.dtype(0));
  const auto parameter = [&](int i) { return Convert(b, call.input(i), op.dtype(i), wide); };
  const Value scale = b.Op("Div", {parameter(1), Deviation(b, op, parameter(4))});
  const Value shift = b.Op("Sub", {parameter(2), b.Op("Mul", {parameter(3), scale})});
  const Value narrow_scale = Convert(b, scale, wide, op.dtype(0));
  return {ScaleChannels(b, op, call.input(0), narrow_scale, Convert(b, shift, wide, op.dtype(0)))};
}

// In training mode it keeps running statistics, with the biased variance.
Values ExpandBatchNorm(OpBuilder& b, const OpCall& call) {
  if (call.attrs.Int("training_mode") == 0 || call.num_outputs > 3) return {};
  Values results = b.Emit("plait.BatchNorm", {{call.input(0), call.input(1), call.input(2)},
                                              {{"epsilon", call.attrs.Float("epsilon")}},
                                              3});
  const double momentum = call.attrs.Float("momentum");
  for (int i : {1, 2}) {
    const Value running = call.input(i + 2);
    const Value batch = b.With("Mul", b.Op("CastLike", {results[i], running}), 1 - momentum);
    results[i] = b.Op("Add", {b.With("Mul", running, momentum), batch});
  }
  results.resize(call.num_outputs);
  return results;
}

// Its gradient needs the statistics, so it always has them.
Values ExpandTrainingNorm(OpBuilder& b, const OpCall& call) {
  if (call.num_outputs == 3) return {};
  Values results = b.Emit("plait.BatchNorm", {call.inputs, call.attrs, 3});
  results.resize(call.num_outputs);
  return results;
}

absl::StatusOr<Types> InferTrainingNorm(const OpContext& op) {
  ASSIGN_OR_RETURN(Types types, InferPerChannel(op, 2));
  types.resize(3, {Widened(op.dtype(0)), op.shape(1)});
  return types;
}

// Arithmetic on the operands of a "plait.BatchNorm", with a number for each channel as a vector.
class Channels {
 public:
  Channels(OpBuilder& b, const OpContext& op, const Values& inputs)
      : b_(b), op_(op), inputs_(inputs), axes_(AxisRange(1, op.type(0).rank())) {
    axes_[0] = 0;
  }

  Value Input(int i) const { return Convert(b_, inputs_[i], op_.dtype(i), Widened(op_.dtype(0))); }
  Value AsInput(int i, Value x) const {
    return Convert(b_, x, Widened(op_.dtype(0)), op_.dtype(i));
  }
  Value Reduce(std::string_view type, Value x) const {
    return b_.Op(type, {x, b_.IntList(axes_)}, {{"keepdims", 0}});
  }
  // `x type vector`, for each channel.
  Value Apply(std::string_view type, Value x, Value vector) const {
    Shape column(axes_.size(), 1);
    column[0] = op_.shape(0)[1];
    return b_.Op(type, {x, b_.Reshape(vector, column)});
  }

 private:
  OpBuilder& b_;
  const OpContext& op_;
  const Values& inputs_;
  Shape axes_;
};

Values DecomposeTrainingNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Channels c(b, op, call.inputs);
  const Value mean = c.Reduce("ReduceMean", c.Input(0));
  const Value centered = c.Apply("Sub", c.Input(0), mean);
  const Value variance = c.Reduce("ReduceMean", b.Op("Mul", {centered, centered}));
  const Value gain = b.Op("Div", {c.Input(1), Deviation(b, op, variance)});
  return {c.AsInput(0, c.Apply("Add", c.Apply("Mul", centered, gain), c.Input(2))), mean, variance};
}

Values TrainingNormGradient(Backward& g) {
  if (!g.OnlyThroughFirstOutput()) return {};
  OpBuilder& b = g.b;
  const Channels c(b, g.op, g.inputs);
  const double share = static_cast<double>(g.op.shape(0)[1]) / g.op.type(0).elements();
  const Value dy = b.Cast(g.dy(), Widened(g.op.dtype(0)));
  const Value deviation = Deviation(b, g.op, g.y(2));
  const Value centered = c.Apply("Sub", c.Input(0), g.y(1));
  const Value dbias = c.Reduce("ReduceSum", dy);
  const Value dscale = b.Op("Div", {c.Reduce("ReduceSum", b.Op("Mul", {dy, centered})), deviation});
  const Value slope = b.With("Mul", b.Op("Div", {dscale, deviation}), share);
  const Value level = c.Apply("Sub", dy, b.With("Mul", dbias, share));
  const Value rest = b.Op("Sub", {level, c.Apply("Mul", centered, slope)});
  return {c.AsInput(0, c.Apply("Mul", rest, b.Op("Div", {c.Input(1), deviation}))),
          c.AsInput(1, dscale), c.AsInput(2, dbias)};
}

}  // namespace

void RegisterNormalizationOps(std::vector<OpDef>& ops) {
  for (std::string_view name : {"Softmax", "LogSoftmax"}) {
    ops.push_back({.name = name,
                   .attrs = {{"axis", -1}},
                   .since = 13,
                   .upgrade = UpgradeSoftmax(name),
                   .infer = InferSoftmax,
                   .gradient = name == "Softmax" ? SoftmaxGradient : LogSoftmaxGradient,
                   .cost = FlopsPerElement(20)});
  }
  // From dy and y.
  ops.push_back({.name = "plait.SoftmaxGradient",
                 .inputs = {2},
                 .attrs = {{"axis", -1}},
                 .infer = InferSoftmax,
                 .decompose = DecomposeSoftmaxGradient,
                 .cost = FlopsPerElement(8)});
  ops.push_back({.name = "LRN",
                 .attrs = {{"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}, {"size", 0}},
                 .required_attrs = {"size"},
                 .infer = InferLrn,
                 .gradient = LrnGradient,
                 .cost = FlopsPerElement(50)});
  ops.push_back({.name = "LayerNormalization",
                 .inputs = {2, 3},
                 .outputs = {1, 3},
                 .attrs = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}},
                 .infer = InferLayerNorm,
                 .decompose = DecomposeLayerNorm,
                 .gradient = LayerNormGradient,
                 .cost = FlopsPerElement(8)});
  ops.push_back({.name = "plait.LayerNormGradient",
                 .inputs = {3},
                 .outputs = {2},
                 .attrs = ops.back().attrs,
                 .infer = [](const OpContext& op) { return Types{op.type(0), op.type(1)}; },
                 .decompose = DecomposeLayerNormGradient,
                 .cost = FlopsPerElement(20)});
  ops.push_back({.name = "InstanceNormalization",
                 .inputs = {3},
                 .attrs = {{"epsilon", 1e-5F}},
                 .infer = InferInstanceNorm,
                 .decompose = DecomposeInstanceNorm,
                 .cost = FlopsPerElement(8)});
  ops.push_back(
      {.name = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 5},
       .attrs = {{"epsilon", 1e-5F}, {"momentum", 0.9F}, {"spatial", 1}, {"training_mode", 0}},
       .infer = InferBatchNorm,
       .expand = ExpandBatchNorm,
       .decompose = DecomposeBatchNorm,
       .cost = FlopsPerElement(2)});
  ops.push_back({.name = "plait.BatchNorm",
                 .is_public = true,
                 .inputs = {3},
                 .outputs = {1, 3},
                 .attrs = {{"epsilon", 1e-5F}},
                 .infer = InferTrainingNorm,
                 .expand = ExpandTrainingNorm,
                 .decompose = DecomposeTrainingNorm,
                 .gradient = TrainingNormGradient});
}

}  // namespace plait
