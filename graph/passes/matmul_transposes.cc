#include <algorithm>
#include <utility>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/region.h"
#include "ops/weight_cache.h"

namespace plait {
namespace {

// The host's kernel reads its operands from any strides, but writes the result along unbroken rows.
bool KeepsRows(const Shape& permutation) { return permutation.back() + 1 == permutation.size(); }

// A device's libraries need one or the other to be unbroken.
bool KeepsRowsOrColumns(const Shape& permutation) {
  return KeepsRows(permutation) || permutation.end()[-2] + 1 == permutation.size();
}

Ints ToInts(const Shape& permutation) { return {permutation.begin(), permutation.end()}; }

// As when every step of an unrolled recurrence would transpose the same changing weights.
bool IsBetterDoneOnce(const Rewriter& rewriter, const OpHandle& transpose) {
  constexpr int kFewestUses = 4;
  return rewriter.Uses(transpose.outputs[0]) >= kFewestUses && transpose.place.is_host() &&
         rewriter.graph().vars[transpose.inputs[0]].state == nullptr;
}

// (a b)' is b' a'.
Values SwapOperands(Rewriter& rewriter, const OpHandle& matmul, Shape permutation) {
  const Graph& graph = rewriter.graph();
  const auto flipped = [&](int i, std::string_view name) {
    Ints order = matmul.attrs.IntList(name);
    if (order.empty()) order = ToInts(AxisRange(0, graph.type(matmul.inputs[i]).rank()));
    std::swap(order.end()[-2], order.end()[-1]);
    return std::ranges::is_sorted(order) ? Ints() : order;
  };
  const int64_t last = std::ssize(permutation) - 1;
  std::ranges::replace(permutation, last, last - 1);
  permutation.back() = last;
  rewriter.Absorb(matmul);
  return {rewriter.Op(
      "plait.MatMul", {matmul.inputs[1], matmul.inputs[0]},
      {{"perm_a", flipped(1, "perm_b")},
       {"perm_b", flipped(0, "perm_a")},
       {"perm_y", std::ranges::is_sorted(permutation) ? Ints() : ToInts(permutation)}})};
}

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
      if (i == 0 && !KeepsRowsOrColumns(permutation) && !op.place.is_host()) continue;
      if (!KeepsRows(permutation) && IsBetterDoneOnce(rewriter, *transpose)) continue;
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
  if (!matmul->attrs.String("code").empty()) return {};
  if (!KeepsRows(permutation)) {
    const bool swaps = permutation.back() + 2 == permutation.size() &&
                       !WeightCache::Keeps(rewriter.graph().vars[matmul->inputs[1]]);
    return swaps ? SwapOperands(rewriter, *matmul, permutation) : Values();
  }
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
