#include <algorithm>

#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/region.h"

namespace plait {
namespace {

// Below this, a stored result stays in the first cache, and costs less than computing it again.
constexpr int64_t kLeastElementsToRepeat = 4096;

bool IsFusibleOp(const Graph& graph, const OpHandle* op) {
  return op != nullptr && op->def->elementwise && AsScalarOp(graph.ContextOf(*op));
}

// A comparison, which has a fast kernel only within a region; or one step of arithmetic between a
// tensor that is stored anyway and something smaller.
bool IsCheapToRepeat(const Rewriter& rewriter, const OpHandle* op) {
  const Graph& graph = rewriter.graph();
  if (!IsFusibleOp(graph, op)) return false;
  const TensorType& result = graph.type(op->outputs[0]);
  if (result.dtype == DType::kBool) return true;
  if (result.elements() < kLeastElementsToRepeat ||
      !(op->Is("Add") || op->Is("Sub") || op->Is("Mul")))
    return false;
  const auto whole = [&](Value input) { return graph.type(input).elements() == result.elements(); };
  return std::ranges::count_if(op->inputs, whole) == 1 &&
         !IsFusibleOp(graph, rewriter.Producer(*std::ranges::find_if(op->inputs, whole)));
}

Values TakeOwnCopies(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  if (!op.def->elementwise || op.inputs.size() > kMaxRegionInputs) return {};
  Values inputs = op.inputs;
  for (Value input : op.inputs) {
    if (rewriter.Uses(input) == std::ranges::count(op.inputs, input) ||
        std::ranges::count(inputs, input) == 0 ||
        graph.shape(input) != graph.shape(op.outputs[0])) {
      continue;
    }
    const OpHandle* shared = rewriter.Producer(input);
    if (!IsCheapToRepeat(rewriter, shared) || !IsFusibleOp(graph, &op)) continue;
    rewriter.Absorb(*shared);
    std::ranges::replace(inputs, input,
                         rewriter.Emit(*shared->def, {shared->inputs, shared->attrs})[0]);
  }
  return inputs == op.inputs ? Values() : rewriter.Emit(*op.def, {inputs, op.attrs});
}

}  // namespace

absl::Status RepeatCheapOps(Graph& graph) { return Rewriter::Run(graph, TakeOwnCopies); }

}  // namespace plait
