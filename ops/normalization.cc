// The layers that normalize each sample by itself.

#include "ops/normalization.h"

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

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
  constexpr int64_t kWidestWindow = 2048;  // Each of its channels takes four ops.
  if (std::min(size, 2 * g.op.shape(0)[1]) > kWidestWindow) {
    b.Fail(Unsupported("its gradient takes a size of at most ", kWidestWindow, ", not ", size));
    return {kNoValue};
  }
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

// `value` has the dtype of the input, and the statistics have the widened one.
struct Standardized {
  Value value, mean, deviation;
};

// Gives input 0 zero mean and unit variance over the axes from `first_axis` on.
Standardized Standardize(OpBuilder& b, const OpContext& op, const OpCall& call, int first_axis) {
  const DType wide = Widened(op.dtype(0));
  const Value x = b.Cast(call.input(0), wide);
  const Value axes = b.IntList(AxisRange(first_axis, op.type(0).rank()));
  const Value mean = b.Op("ReduceMean", {x, axes});
  const Value centered = b.Op("Sub", {x, mean});
  const Value variance = b.Op("ReduceMean", {b.Op("Mul", {centered, centered}), axes});
  const Value deviation = Deviation(b, op, variance);
  return {b.Cast(b.Op("Div", {centered, deviation}), op.dtype(0)), mean, deviation};
}

absl::StatusOr<DType> StashType(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType stash, DTypeAttr(op, "stash_type"));
  if (IsFloat(stash)) return stash;
  return Invalid("stash_type must be a floating-point type, not ", Name(stash));
}

// What statistics are computed in: float32, unless the input or `stash_type` is wider.
DType WorkingType(const OpContext& op) {
  return *StashType(op) == DType::kFloat64 ? DType::kFloat64 : Widened(op.dtype(0));
}

absl::StatusOr<Types> InferOverLastAxes(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  ASSIGN_OR_RETURN(const DType stash, StashType(op));
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (BroadcastShapes(op.shape(0), op.shape(i)) != op.shape(0)) {
      return Invalid("a parameter does not broadcast to the input: ", op.Describe(i), ", ",
                     op.Describe(0));
    }
  }
  TensorType statistic = {stash, op.shape(0)};
  std::fill(statistic.shape.begin() + axis, statistic.shape.end(), 1);
  Types types = {op.type(0)};
  types.resize(op.num_outputs, statistic);
  return types;
}

absl::StatusOr<Types> InferLayerNorm(const OpContext& op) {
  ASSIGN_OR_RETURN(Types types, InferOverLastAxes(op));
  if (WorkingType(op) == Widened(op.dtype(0))) return types;
  return Unsupported("a stash_type of f64 needs an input of f64, but ", op.Describe(0));
}

Values DecomposeLayerNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Standardized x = Standardize(b, op, call, *AxisOf(op));
  const Value scaled = b.Op("Mul", {x.value, call.input(1)});
  Values results = {op.has_input(2) ? b.Op("Add", {scaled, call.input(2)}) : scaled};
  const auto stash = [&](Value v) { return b.Cast(v, *StashType(op)); };
  if (op.num_outputs > 1) results.push_back(stash(x.mean));
  if (op.num_outputs > 2) results.push_back(stash(b.Op("Reciprocal", {x.deviation})));
  return results;
}

Values LayerNormGradient(Backward& g) {
  Values gradients = g.b.Emit("plait.LayerNormGradient", {{g.x(), g.x(1), g.dy()}, g.op.attrs, 2});
  if (g.op.has_input(2)) gradients.push_back(SumToShape(g.b, g.dy(), g.op.shape(0), g.op.shape(2)));
  return gradients;
}

// From x, the scale and dy: the gradients of the first two.
Values DecomposeLayerNormGradient(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType wide = Widened(op.dtype(0));
  const auto widened = [&](Value x) { return b.Cast(x, wide); };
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
  return {b.Cast(dx, op.dtype(0)), b.Cast(dscale, op.dtype(0))};
}

absl::StatusOr<Types> InferInstanceNorm(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  return InferPerChannel(op, 3);
}

Values DecomposeInstanceNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  return {ScaleChannels(b, op, Standardize(b, op, call, 2).value, call.input(1), call.input(2))};
}

// Before opset 21, which `kByGroup` stands for, the parameters held a number for each group. Some
// exporters gave them one for each channel all along.
template <bool kByGroup>
absl::StatusOr<Types> InferGroupNorm(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  RETURN_IF_ERROR(StashType(op).status());
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  const int64_t groups = op.attrs.Int("num_groups");
  if (groups < 1 || groups > op.shape(0)[1] || op.shape(0)[1] % groups != 0) {
    return Invalid("num_groups=", groups, " does not divide the channels: ", op.Describe(0));
  }
  if (kByGroup && op.shape(1) == Shape{groups} && op.shape(2) == Shape{groups}) {
    return Types{op.type(0)};
  }
  return InferPerChannel(op, 2);
}

Values DecomposeGroupNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int64_t groups = op.attrs.Int("num_groups");
  const int64_t width = NumElements(Dims(op.shape(0)).subspan(1)) / groups;
  const DType working = WorkingType(op) == Widened(op.dtype(0)) ? op.dtype(0) : WorkingType(op);
  const Value rows = b.Reshape(b.Cast(call.input(0), working), {op.shape(0)[0], groups, width});
  const Value normal = b.Op("LayerNormalization", {rows, Filled(b, {working, {width}}, 1)},
                            {{"epsilon", op.attrs.Float("epsilon")}});
  const auto by_channel = [&](int i) {
    const int64_t repeats = op.shape(0)[1] / op.shape(i)[0];
    return b.Op("Expand", {b.Reshape(call.input(i), {-1, 1}), b.IntList({1, repeats})});
  };
  return {ScaleChannels(b, op, b.Reshape(b.Cast(normal, op.dtype(0)), op.shape(0)), by_channel(1),
                        by_channel(2))};
}

Values DecomposeRmsNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value x = b.Cast(call.input(0), WorkingType(op));
  const Value axes = b.IntList(AxisRange(*AxisOf(op), op.type(0).rank()));
  const Value size = Deviation(b, op, b.Op("ReduceMean", {b.Op("Mul", {x, x}), axes}));
  return {b.Op("Mul", {b.Cast(b.Op("Div", {x, size}), op.dtype(0)), call.input(1)})};
}

absl::StatusOr<Types> InferLpNormalization(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(AxisOf(op).status());
  const int64_t p = op.attrs.Int("p");
  if (p != 1 && p != 2) return Invalid("p must be 1 or 2, not ", p);
  return Types{op.type(0)};
}

Values DecomposeLpNormalization(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value x = b.Cast(call.input(0), Widened(op.dtype(0)));
  const Value norm = LpNorm(b, op, x, [&](Value powers) {
    return b.Op("ReduceSum", {powers, b.IntList({*AxisOf(op)})});
  });
  // What has no norm becomes 0.
  const Value divisor = b.Op("Where", {b.With("Equal", norm, 0), b.ScalarLike(HUGE_VAL, x), norm});
  return {b.Cast(b.Op("Div", {x, divisor}), op.dtype(0))};
}

absl::StatusOr<Types> InferMeanVariance(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(NormalizeAxes(op.attrs.IntList("axes"), op.type(0).rank()).status());
  return Types{op.type(0)};
}

Values DecomposeMeanVariance(OpBuilder& b, const OpContext& op, const OpCall& call) {
  constexpr double kEpsilon = 1e-9;
  const Value x = b.Cast(call.input(0), Widened(op.dtype(0)));
  const Value axes = b.IntList(op.attrs.IntList("axes"));
  const Value centered = b.Op("Sub", {x, b.Op("ReduceMean", {x, axes})});
  const Value variance = b.Op("ReduceMean", {b.Op("Mul", {centered, centered}), axes});
  const Value deviation = b.With("Add", b.Op("Sqrt", {variance}), kEpsilon);
  return {b.Cast(b.Op("Div", {centered, deviation}), op.dtype(0))};
}

}  // namespace

Value LpNorm(OpBuilder& b, const OpContext& op, Value x, absl::FunctionRef<Value(Value)> sum) {
  const auto p = static_cast<double>(op.attrs.Int("p"));
  const Value wide = b.Cast(x, Widened(op.dtype(0)));
  if (p == 1) return sum(b.Op("Abs", {wide}));
  const Value total =
      sum(p == 2 ? b.Op("Mul", {wide, wide}) : b.With("Pow", b.Op("Abs", {wide}), p));
  const Value base = b.Op("Where", {b.With("Equal", total, 0), b.ScalarLike(0, total), total});
  return p == 2 ? b.Op("Sqrt", {base}) : b.With("Pow", base, 1 / p);
}

Value Deviation(OpBuilder& b, const OpContext& op, Value variance) {
  return b.Op("Sqrt", {b.Op("Add", {variance, b.ScalarLike(op.attrs.Float("epsilon"), variance)})});
}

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

Value ScaleChannels(OpBuilder& b, const OpContext& op, Value x, Value scale, Value shift) {
  Shape column(op.type(0).rank() - 1, 1);
  column[0] = -1;
  const Value shape = b.IntList(column);
  const Value scaled = b.Op("Mul", {x, b.Op("Reshape", {scale, shape})});
  return b.Op("Add", {scaled, b.Op("Reshape", {shift, shape})});
}

void RegisterNormalizationOps(std::vector<OpDef>& ops) {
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
  ops.push_back({.name = "RMSNormalization",
                 .inputs = {2},
                 .attrs = ops.back().attrs,
                 .infer = InferOverLastAxes,
                 .decompose = DecomposeRmsNorm});
  ops.push_back(
      {.name = "GroupNormalization",
       .inputs = {3},
       .attrs = {{"epsilon", 1e-5F}, {"num_groups", 0}, {"stash_type", 1}},
       .required_attrs = {"num_groups"},
       .since = 21,
       .upgrade = [](OpBuilder& b, int /*opset*/,
                     OpCall call) { return b.Emit("plait.GroupNorm18", std::move(call)); },
       .infer = InferGroupNorm<false>,
       .decompose = DecomposeGroupNorm});
  ops.push_back({.name = "plait.GroupNorm18",
                 .inputs = {3},
                 .attrs = ops.back().attrs,
                 .required_attrs = {"num_groups"},
                 .infer = InferGroupNorm<true>,
                 .decompose = DecomposeGroupNorm});
  ops.push_back({.name = "LpNormalization",
                 .attrs = {{"axis", -1}, {"p", 2}},
                 .infer = InferLpNormalization,
                 .decompose = DecomposeLpNormalization});
  ops.push_back({.name = "MeanVarianceNormalization",
                 .attrs = {{"axes", Ints{0, 2, 3}}},
                 .infer = InferMeanVariance,
                 .decompose = DecomposeMeanVariance});
  ops.push_back({.name = "InstanceNormalization",
                 .inputs = {3},
                 .attrs = {{"epsilon", 1e-5F}},
                 .infer = InferInstanceNorm,
                 .decompose = DecomposeInstanceNorm,
                 .cost = FlopsPerElement(8)});
}

}  // namespace plait
