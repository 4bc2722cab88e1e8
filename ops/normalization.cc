// Softmax, and the normalization layers.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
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

Value Convert(OpBuilder& b, Value x, DType from, DType to) {
  return from == to ? x : b.Op("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

// The dtype that statistics of `dtype` are computed in.
DType Widened(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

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
    return Unsupported("training mode is not supported: export the model in evaluation mode");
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

}  // namespace

void RegisterNormalizationOps(std::vector<OpDef>& ops) {
  for (std::string_view name : {"Softmax", "LogSoftmax"}) {
    ops.push_back({.name = name,
                   .attrs = {{"axis", -1}},
                   .since = 13,
                   .upgrade = UpgradeSoftmax(name),
                   .infer = InferSoftmax,
                   .cost = FlopsPerElement(20)});
  }
  ops.push_back({.name = "LRN",
                 .attrs = {{"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}, {"size", 0}},
                 .required_attrs = {"size"},
                 .infer = InferLrn,
                 .cost = FlopsPerElement(50)});
  ops.push_back({.name = "LayerNormalization",
                 .inputs = {2, 3},
                 .outputs = {1, 3},
                 .attrs = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}},
                 .infer = InferLayerNorm,
                 .decompose = DecomposeLayerNorm,
                 .cost = FlopsPerElement(8)});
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
       .decompose = DecomposeBatchNorm,
       .cost = FlopsPerElement(2)});
}

}  // namespace plait
