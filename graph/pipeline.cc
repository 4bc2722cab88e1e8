#include "graph/pipeline.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "device/error.h"
#include "graph/graph_size.h"
#include "graph/passes/attention.h"
#include "graph/passes/integer_epilogues.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

absl::Status RunPasses(Graph& graph, const std::vector<Pass>& passes) {
  for (const Pass& pass : passes) RETURN_IF_ERROR(pass.run(graph));
  return absl::OkStatus();
}

// Every plan copies the graph and then keeps it, so it should hold no values that nothing mentions.
void DropUnmentionedValues(Graph& graph) {
  std::vector<Value> numbers(graph.vars.size(), kNoValue);
  std::deque<VarHandle> vars = std::exchange(graph.vars, {});
  const auto keep = [&](Value& value) {
    if (value == kNoValue) return;
    if (numbers[value] == kNoValue) numbers[value] = graph.AddVar(std::move(vars[value]));
    value = numbers[value];
  };
  std::ranges::for_each(graph.inputs, keep);
  for (OpHandle& op : graph.ops) {
    for (Values* values : {&op.inputs, &op.waits, &op.outputs})
      std::ranges::for_each(*values, keep);
  }
  std::ranges::for_each(graph.outputs, keep);
  std::ranges::for_each(graph.commits, keep, &Commit::value);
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

#define PLAIT_PASS(name, ...)                                                   \
  Pass {                                                                        \
    #name, [=](Graph& graph) { return name(graph __VA_OPT__(, ) __VA_ARGS__); } \
  }

std::vector<Pass> SimplifyingPasses() {
  return {
      PLAIT_PASS(WatchVariables),
      PLAIT_PASS(LowerSparse),
      // Merging comes first too, so that a weight that many ops transpose is transposed once.
      PLAIT_PASS(EliminateCommonSubexpressions),
      PLAIT_PASS(MultiplyInIntegers),
      PLAIT_PASS(Fold),
      PLAIT_PASS(EliminateCommonSubexpressions),
      PLAIT_PASS(FoldBatchNorm),
      PLAIT_PASS(WidenWeights),
  };
}

std::vector<Pass> LoweringPasses(bool fuse, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  if (!fuse)
    return {PLAIT_PASS(Differentiate), PLAIT_PASS(SkipZeros), PLAIT_PASS(Decompose, has_kernel)};
  return {
      PLAIT_PASS(WidenArithmetic),
      PLAIT_PASS(RecognizeLayerNorm),
      PLAIT_PASS(RecognizeGelu),
      PLAIT_PASS(CropFilters),
      PLAIT_PASS(Differentiate),
      PLAIT_PASS(SkipZeros),
      PLAIT_PASS(HoistProducts),
      PLAIT_PASS(RecognizeAttention, has_kernel),
      PLAIT_PASS(Decompose, has_kernel),
      // This round is for the parts of the composites that the first one left.
      PLAIT_PASS(WidenArithmetic),
      PLAIT_PASS(SkipZeros),
      PLAIT_PASS(SkipRequantization),
      PLAIT_PASS(PropagateLayout),
      PLAIT_PASS(EliminateCommonSubexpressions),
      PLAIT_PASS(FuseIntegerEpilogues),
      PLAIT_PASS(FuseMatMulTransposes),
      PLAIT_PASS(FuseShuffles, has_kernel),
      // This round gives each product its own bias before a region can take it.
      PLAIT_PASS(FuseEpilogues),
      PLAIT_PASS(RepeatCheapOps),
      PLAIT_PASS(FuseElementwise),
      // This one takes the regions that read a product more than once, such as x * sigmoid(x).
      PLAIT_PASS(FuseEpilogues),
      PLAIT_PASS(FuseSums, has_kernel),
      PLAIT_PASS(FuseConvChains, has_kernel),
      // A device need not have a kernel for all that was fused.
      PLAIT_PASS(Decompose, has_kernel),
  };
}

#undef PLAIT_PASS

absl::Status Simplify(Graph& graph) {
  RETURN_IF_ERROR(RunPasses(graph, SimplifyingPasses()));
  DropUnmentionedValues(graph);
  return absl::OkStatus();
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
  RETURN_IF_ERROR(CheckGraphSize(std::ssize(graph.ops)));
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
  DropUnmentionedValues(graph);
  return graph;
}

absl::Status Lower(Graph& graph, bool fuse, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  return RunPasses(graph, LoweringPasses(fuse, has_kernel));
}

}  // namespace plait
