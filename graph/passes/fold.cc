#include <algorithm>

#include "graph/passes/expressions.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

// Whether an op of this type copies its first input whenever it keeps that input's type.
bool IsIdentityOnSameType(const OpHandle& op) {
  static constexpr std::string_view kTypes[] = {"Cast",     "CastLike", "Expand",  "Flatten",
                                                "Identity", "Reshape",  "Squeeze", "Tile"};
  return std::ranges::find(kTypes, op.def->name) != std::end(kTypes);
}

Values Simplify(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  const Value x = op.inputs[0];
  const TensorType& result = graph.type(op.outputs[0]);
  if (graph.type(x) == result && IsIdentityOnSameType(op)) return {x};
  if (op.Is("CastLike")) {
    return {rewriter.Op("Cast", {x}, op.attrs.With({{"to", static_cast<int64_t>(result.dtype)}}))};
  }
  if (op.Is("Pow") && result.dtype == DType::kFloat32) {
    const std::optional<double> exponent = ScalarBeside(graph, op.inputs[1], x);
    if (exponent == 2.0) return {rewriter.Op("Mul", {x, x})};
    if (exponent == 3.0) return {rewriter.Op("Mul", {rewriter.Op("Mul", {x, x}), x})};
  }
  return {};
}

// Exporters ask for a Dropout's mask or a MaxPool's indices, which the fast kernels do not give.
Values DropUnusedOutputs(Rewriter& rewriter, const OpHandle& op) {
  const auto unused = [&](Value output) { return rewriter.Uses(output) == 0; };
  if (op.def->outputs.min > 1 || op.def->outputs.max == kVariadic || op.def->expand ||
      op.def->custom_kernel || !op.waits.empty() ||
      !std::ranges::all_of(absl::MakeSpan(op.outputs).subspan(1), unused)) {
    return {};
  }
  Values outputs = op.outputs;
  outputs[0] = rewriter.Emit(*op.def, {op.inputs, op.attrs})[0];
  return outputs;
}

// A long chain of large constants then takes the memory of two links.
Values FoldAndFree(Rewriter& rewriter, Graph& graph, const OpHandle& op) {
  Values constants = rewriter.InferAndFold(op);
  if (constants.empty()) return constants;
  for (Value input : op.inputs) {
    if (input != kNoValue && rewriter.Uses(input) == std::ranges::count(op.inputs, input))
      graph.vars[input].constant = nullptr;
  }
  return constants;
}

// Each layer of a model repeats the same arithmetic on shapes, which is then done once.
Values FoldOnce(Rewriter& rewriter, Graph& graph, const OpHandle& op, bool needed,
                Expressions& folded) {
  if (!rewriter.IsFoldable(op)) return rewriter.InferAndFold(op, needed);
  Values& constants = folded.ConstantsOf(op);
  if (constants.empty()) return constants = rewriter.InferAndFold(op, needed);
  for (size_t i = 0; i < constants.size(); ++i)
    graph.vars[op.outputs[i]].type = graph.type(constants[i]);
  return constants;
}

}  // namespace

absl::Status Fold(Graph& graph) {
  Expressions folded(graph);
  const std::vector<bool> needed = ShapeGivingValues(graph);
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (op.Is("Identity") && !graph.typed) return op.inputs;
    const bool for_a_shape = std::ranges::any_of(op.outputs, [&](Value v) { return needed[v]; });
    Values constants = graph.typed ? FoldOnce(rewriter, graph, op, for_a_shape, folded)
                                   : FoldAndFree(rewriter, graph, op);
    if (!constants.empty() || !rewriter.status().ok()) return constants;
    if (op.outputs.size() > 1) return DropUnusedOutputs(rewriter, op);
    return graph.typed && !op.inputs.empty() && op.inputs[0] != kNoValue ? Simplify(rewriter, op)
                                                                         : Values();
  });
}

}  // namespace plait
