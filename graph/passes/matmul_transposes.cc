#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/region.h"

namespace plait {
namespace {

// The kernel packs its right operand from any strides, but reads the left one and writes the result
// along unbroken rows.
bool KeepsRows(const Shape& permutation) { return permutation.back() + 1 == permutation.size(); }

Ints ToInts(const Shape& permutation) { return {permutation.begin(), permutation.end()}; }

Values AbsorbInputs(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  const TensorType& result = graph.type(op.outputs[0]);
  if (!IsFusible(result.dtype, op.place) || result.elements() == 0) return {};
  if (graph.type(op.inputs[0]).elements() == 0) return {};

  Values inputs = op.inputs;
  Attributes attrs;
  for (const int i : {0, 1}) {
    if (const Shape& shape = graph.shape(inputs[i]); shape.size() == 1) {
      inputs[i] = rewriter.Reshape(inputs[i], i == 0 ? Shape{1, shape[0]} : Shape{shape[0], 1});
    } else if (const OpHandle* transpose = rewriter.Producer(inputs[i], "Transpose")) {
      const Shape permutation = PermutationOf(graph, *transpose);
      if (i == 0 && !KeepsRows(permutation)) continue;
      inputs[i] = transpose->inputs[0];
      attrs = attrs.With({{i == 0 ? "perm_a" : "perm_b", ToInts(permutation)}});
    }
  }
  return {rewriter.Reshape(rewriter.Op("plait.MatMul", inputs, attrs), result.shape)};
}

Values AbsorbOutput(Rewriter& rewriter, const OpHandle& transpose) {
  const OpHandle* matmul = rewriter.SoleProducer(transpose.inputs[0], "plait.MatMul");
  if (matmul == nullptr || !matmul->attrs.IntList("perm_y").empty()) return {};
  const Shape permutation = PermutationOf(rewriter.graph(), transpose);
  if (!KeepsRows(permutation) || !matmul->attrs.String("code").empty()) return {};
  rewriter.Absorb(*matmul);
  return {rewriter.Op("plait.MatMul", matmul->inputs,
                      matmul->attrs.With({{"perm_y", ToInts(permutation)}}))};
}

}  // namespace

absl::Status FuseMatMulTransposes(Graph& graph) {
  return Rewriter::Run(graph, [](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (op.Is("MatMul")) return AbsorbInputs(rewriter, op);
    if (op.Is("Transpose")) return AbsorbOutput(rewriter, op);
    return {};
  });
}

}  // namespace plait
