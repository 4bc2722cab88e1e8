#include "graph/pipeline.h"

#include <utility>

#include "device/error.h"
#include "graph/passes/attention.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

absl::Status RunPasses(Graph& graph, std::initializer_list<absl::Status (*)(Graph&)> passes) {
  for (const auto& pass : passes) RETURN_IF_ERROR(pass(graph));
  return absl::OkStatus();
}

absl::Status CheckCommits(const Graph& graph) {
  const std::vector<StateVariable>& state = graph.program->state;
  for (const auto& [slot, value, place] : graph.commits) {
    if (slot < std::ssize(state) && graph.type(value) != state[slot].type) {
      return Invalid("state \"", state[slot].name, "\" is ", state[slot].type.ToString(),
                     ", but the last value assigned to it is ", graph.type(value).ToString());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Simplify(Graph& graph) {
  // Merging comes first too, so that a weight that many ops transpose is transposed once.
  return RunPasses(graph, {WatchVariables, EliminateCommonSubexpressions, Fold,
                           EliminateCommonSubexpressions, FoldBatchNorm});
}

std::vector<int> ShapeGivingInputs(const Graph& graph) {
  const std::vector<bool> needed = ShapeGivingValues(graph);
  std::vector<int> result;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (needed[graph.inputs[i]]) result.push_back(i);
  }
  return result;
}

absl::StatusOr<Graph> AssignTypes(Graph graph, absl::Span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < graph.declared.size()) RETURN_IF_ERROR(graph.declared[i].Check(inputs[i]));
    graph.vars[graph.inputs[i]].type = inputs[i].type();
  }
  for (int i : ShapeGivingInputs(graph)) {
    ASSIGN_OR_RETURN(Tensor elements, inputs[i].Clone());
    graph.vars[graph.inputs[i]].constant = std::make_shared<const Tensor>(std::move(elements));
  }
  graph.typed = true;
  RETURN_IF_ERROR(Fold(graph));
  RETURN_IF_ERROR(CheckCommits(graph));
  return graph;
}

absl::Status Lower(Graph& graph, bool fuse, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  if (fuse) RETURN_IF_ERROR(RunPasses(graph, {RecognizeLayerNorm, RecognizeGelu, CropFilters}));
  RETURN_IF_ERROR(RunPasses(graph, {Differentiate, SkipZeros}));
  if (!fuse) return Decompose(graph, has_kernel);
  RETURN_IF_ERROR(RecognizeAttention(graph, has_kernel));
  RETURN_IF_ERROR(Decompose(graph, has_kernel));
  RETURN_IF_ERROR(SkipZeros(graph));
  // The first round of epilogues gives each product its own bias before a region can take it. The
  // second takes the regions that read a product more than once, such as x * sigmoid(x).
  RETURN_IF_ERROR(
      RunPasses(graph, {PropagateLayout, EliminateCommonSubexpressions, FuseMatMulTransposes,
                        FuseEpilogues, RepeatCheapOps, FuseElementwise, FuseEpilogues}));
  RETURN_IF_ERROR(FuseSums(graph, has_kernel));
  // A device need not have a kernel for all that was fused.
  return Decompose(graph, has_kernel);
}

}  // namespace plait
