#include "graph/passes/integer_epilogues.h"

#include <cmath>
#include <optional>

#include "graph/passes/match.h"
#include "graph/rewriter.h"
#include "ops/quantization.h"

namespace plait {
namespace {

// Emits the product that writes `result` again, with `operands` as its last inputs, from `slot` on.
Values ExtendProduct(Rewriter& rewriter, Value result, integer_matmul::Input slot,
                     const Values& operands) {
  const OpHandle* product = rewriter.SoleProducer(result, "plait.IntegerMatMul");
  if (product == nullptr || product->inputs.size() > slot) return {};
  const Graph& graph = rewriter.graph();
  if (!integer_matmul::IsPerColumn(graph.ContextOf(*product), graph.shape(operands[0]))) return {};
  Values inputs = product->inputs;
  inputs.resize(slot, kNoValue);
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  rewriter.Absorb(*product);
  return rewriter.Emit(*product->def, {inputs, product->attrs});
}

// Whether `quantize` gives all negative numbers the level of 0, as a Relu before it would.
bool Rectifies(const Graph& graph, const OpHandle& quantize) {
  const Value zero = quantize.inputs[2];
  const double lowest = graph.type(zero).dtype == DType::kInt8 ? -128 : 0;
  const std::optional<double> scale = ScalarBeside(graph, quantize.inputs[1], zero);
  return scale > 0 && std::isfinite(*scale) && ScalarBeside(graph, zero, zero) == lowest;
}

Values JoinQuantization(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  const TensorType& zero = graph.type(op.inputs[2]);
  if (graph.type(op.inputs[1]) != TensorType{DType::kFloat32} || zero.rank() > 0 ||
      !IsByte(zero.dtype)) {
    return {};
  }
  Value result = op.inputs[0];
  if (const OpHandle* relu = rewriter.SoleProducer(result, "Relu"); relu && Rectifies(graph, op)) {
    rewriter.Absorb(*relu);
    result = relu->inputs[0];
  }
  return ExtendProduct(rewriter, result, integer_matmul::kYScale, {op.inputs[1], op.inputs[2]});
}

// Bytes have no fast transposition, so the floats that they are made from are moved instead.
Values TransposeBeforeQuantizing(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  const OpHandle* quantize = rewriter.SoleProducer(op.inputs[0], "plait.Quantize");
  if (quantize == nullptr || graph.type(quantize->inputs[1]) != TensorType{DType::kFloat32} ||
      graph.type(quantize->inputs[2]).rank() > 0) {
    return {};
  }
  rewriter.Absorb(*quantize);
  Values inputs = quantize->inputs;
  inputs[0] = rewriter.Transpose(inputs[0], PermutationOf(graph, op));
  return {rewriter.Op("plait.Quantize", inputs, quantize->attrs)};
}

Values JoinIntegerProduct(Rewriter& rewriter, const OpHandle& op) {
  if (op.Is("Transpose")) return TransposeBeforeQuantizing(rewriter, op);
  if (op.Is("plait.Quantize")) return JoinQuantization(rewriter, op);
  if (!op.Is("Mul") && !op.Is("Add")) return {};
  if (rewriter.graph().type(op.outputs[0]).dtype != DType::kFloat32) return {};
  for (const auto& [value, operand] : BothOrders(op)) {
    Values fused;
    if (op.Is("Add")) {
      fused = ExtendProduct(rewriter, value, integer_matmul::kBias, {operand});
    } else if (const OpHandle* cast = rewriter.SoleProducer(value, "Cast")) {
      rewriter.Absorb(*cast);
      fused = ExtendProduct(rewriter, cast->inputs[0], integer_matmul::kScale, {operand});
    }
    if (!fused.empty()) return fused;
  }
  return {};
}

}  // namespace

absl::Status FuseIntegerEpilogues(Graph& graph) {
  if (!HasOp(graph, "plait.IntegerMatMul")) return absl::OkStatus();
  return Rewriter::Run(graph, JoinIntegerProduct);
}

}  // namespace plait
