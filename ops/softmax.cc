// Softmax, its logarithm, and its hard limit.

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/normalization.h"
#include "ops/operands.h"

namespace plait {
namespace {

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

Values DecomposeHardmax(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return call.inputs;
  const Value best = b.Op("ArgMax", call.inputs, op.attrs.With({{"keepdims", 0}}));
  const Value depth = b.IntList({op.shape(0)[*AxisOf(op)]});
  return {b.Op("OneHot", {best, depth, b.Cast(b.IntList({0, 1}), op.dtype(0))}, op.attrs)};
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

}  // namespace

void RegisterSoftmaxOps(std::vector<OpDef>& ops) {
  for (std::string_view name : {"Softmax", "LogSoftmax"}) {
    ops.push_back({.name = name,
                   .attrs = {{"axis", -1}},
                   .since = 13,
                   .upgrade = UpgradeSoftmax(name),
                   .infer = InferSoftmax,
                   .gradient = name == "Softmax" ? SoftmaxGradient : LogSoftmaxGradient,
                   .cost = FlopsPerElement(20)});
  }
  ops.push_back({.name = "Hardmax",
                 .attrs = {{"axis", -1}},
                 .since = 13,
                 .upgrade = UpgradeSoftmax("Hardmax"),
                 .infer = InferSoftmax,
                 .decompose = DecomposeHardmax,
                 .stops_gradient = true});
  // From dy and y.
  ops.push_back({.name = "plait.SoftmaxGradient",
                 .inputs = {2},
                 .attrs = {{"axis", -1}},
                 .infer = InferSoftmax,
                 .decompose = DecomposeSoftmaxGradient,
                 .cost = FlopsPerElement(8)});
}

}  // namespace plait
