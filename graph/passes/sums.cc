#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/region.h"

namespace plait {

absl::Status FuseSums(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!op.Is("ReduceSum") && !op.Is("ReduceMean")) return {};
    const Value x = op.inputs[0];
    const OpHandle* terms = rewriter.Uses(x) == 1 ? rewriter.Producer(x) : nullptr;
    if (terms == nullptr || graph.type(x).elements() == 0) return {};
    OpContext fused = graph.ContextOf(*terms);
    const std::optional<Region> region = AsRegion(fused);
    if (!region) return {};

    const Shape axes = *ReducedAxes(graph.ContextOf(op));
    TensorType sums = graph.type(x);
    for (int64_t axis : axes) sums.shape[axis] = 1;
    fused.def = FindOp("plait.Sum");
    fused.attrs = {{"code", region->ToString()},
                   {"axes", Ints(axes.begin(), axes.end())},
                   {"mean", op.Is("ReduceMean") ? 1 : 0}};
    fused.outputs = {&sums};
    if (!has_kernel(fused)) return {};
    rewriter.Absorb(*terms);
    const Value kept = rewriter.Op("plait.Sum", terms->inputs, fused.attrs);
    return {rewriter.Reshape(kept, graph.shape(op.outputs[0]))};
  });
}

}  // namespace plait
