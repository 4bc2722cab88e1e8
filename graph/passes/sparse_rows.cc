#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/update.h"

namespace plait {
namespace {

Values TakeRows(Rewriter& rewriter, const OpHandle& op) {
  Values inputs = op.inputs;
  if (op.Is("plait.GlobalNorm")) {
    for (Value& input : inputs) {
      if (const OpHandle* table = rewriter.Producer(input, "plait.SpreadRows"))
        input = table->inputs[1];
    }
  } else if (op.def->updates && inputs.size() == op.outputs.size() + update::kRows) {
    Value& gradient = inputs[op.outputs.size() + update::kGradient];
    if (const OpHandle* table = rewriter.Producer(gradient, "plait.SpreadRows")) {
      gradient = table->inputs[1];
      inputs.push_back(table->inputs[0]);
    }
  }
  if (inputs == op.inputs) return {};
  return rewriter.Emit(*op.def, {inputs, op.attrs, static_cast<int>(op.outputs.size())});
}

}  // namespace

absl::Status KeepRowsSparse(Graph& graph) {
  return HasOp(graph, "plait.SpreadRows") ? Rewriter::Run(graph, TakeRows) : absl::OkStatus();
}

}  // namespace plait
