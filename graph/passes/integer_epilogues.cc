#include "graph/passes/integer_epilogues.h"

#include "graph/passes/match.h"
#include "graph/rewriter.h"
#include "ops/quantization.h"

namespace plait {
namespace {

// Emits the product that writes `result` again, with `operand` as its last input, `slot`.
Values ExtendProduct(Rewriter& rewriter, Value result, integer_matmul::Input slot, Value operand) {
  const OpHandle* product = rewriter.SoleProducer(result, "plait.IntegerMatMul");
  if (product == nullptr || product->inputs.size() > slot) return {};
  const Graph& graph = rewriter.graph();
  if (!integer_matmul::IsPerColumn(graph.ContextOf(*product), graph.shape(operand))) return {};
  Values inputs = product->inputs;
  inputs.resize(slot, kNoValue);
  inputs.push_back(operand);
  rewriter.Absorb(*product);
  return rewriter.Emit(*product->def, {inputs, product->attrs});
}

Values JoinIntegerProduct(Rewriter& rewriter, const OpHandle& op) {
  if (!op.Is("Mul") && !op.Is("Add")) return {};
  if (rewriter.graph().type(op.outputs[0]).dtype != DType::kFloat32) return {};
  for (const auto& [value, operand] : BothOrders(op)) {
    Values fused;
    if (op.Is("Add")) {
      fused = ExtendProduct(rewriter, value, integer_matmul::kBias, operand);
    } else if (const OpHandle* cast = rewriter.SoleProducer(value, "Cast")) {
      rewriter.Absorb(*cast);
      fused = ExtendProduct(rewriter, cast->inputs[0], integer_matmul::kScale, operand);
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
