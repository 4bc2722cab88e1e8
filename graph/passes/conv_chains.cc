#include <optional>
#include <vector>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/conv_chain.h"
#include "ops/registry.h"

namespace plait {

absl::Status FuseConvChains(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  if (!HasOp(graph, "plait.Conv")) return absl::OkStatus();
  const auto can_join = [](const OpHandle& op) {
    return op.Is("plait.Conv") && op.attrs.Int("weights_last") == 0;
  };
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!can_join(op) || rewriter.Uses(op.inputs[0]) != 1) return {};
    const OpHandle* before = rewriter.Producer(op.inputs[0]);
    if (before == nullptr || !(can_join(*before) || before->Is("plait.ConvChain"))) return {};

    OpContext fused = graph.ContextOf(*before);
    std::optional<ConvChain> chain;
    std::vector<OpContext> stages =
        can_join(*before) ? std::vector{fused} : chain.emplace(fused).stages();
    const OpContext& last = stages.emplace_back(graph.ContextOf(op));
    fused.def = FindOp("plait.ConvChain");
    fused.attrs = ConvChain::AttributesOf(stages);
    fused.inputs.insert(fused.inputs.end(), last.inputs.begin() + 1, last.inputs.end());
    fused.outputs = last.outputs;
    if (!has_kernel(fused)) return {};

    Values inputs = before->inputs;
    inputs.insert(inputs.end(), op.inputs.begin() + 1, op.inputs.end());
    rewriter.Absorb(*before);
    return rewriter.Emit(*fused.def, {inputs, fused.attrs});
  });
}

}  // namespace plait
