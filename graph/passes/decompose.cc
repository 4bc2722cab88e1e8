#include <algorithm>

#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {

absl::Status Decompose(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  const auto stuck = [&](const OpHandle& op) {
    return op.def->decompose != nullptr && !has_kernel(graph.ContextOf(op));
  };
  // A decomposition may hold composites of its own.
  while (std::ranges::any_of(graph.ops, stuck)) {
    RETURN_IF_ERROR(Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
      if (!stuck(op)) return {};
      const OpContext context = graph.ContextOf(op);
      return op.def->decompose(rewriter, context, {op.inputs, op.attrs, context.num_outputs});
    }));
  }
  return absl::OkStatus();
}

}  // namespace plait
