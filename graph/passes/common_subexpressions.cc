#include "graph/passes/expressions.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {

absl::Status EliminateCommonSubexpressions(Graph& graph) {
  Expressions expressions(graph);
  return Rewriter::Run(graph, [&](Rewriter&, const OpHandle& op) -> Values {
    // A check is the one effect that need not be had twice, whatever its message.
    const bool check = op.def->has_effect && op.def->name.starts_with("plait.Require");
    if ((op.def->has_effect && !check) || op.Is("plait.Done")) return {};
    Values& first = expressions.ResultsOf(op, check ? Attributes() : op.attrs);
    if (!first.empty()) return first;
    first = op.outputs;
    return {};
  });
}

}  // namespace plait
