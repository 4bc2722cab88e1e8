#include <algorithm>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/slice.h"
#include "ops/update.h"

namespace plait {
namespace {

// The elements of `value`, perhaps without some zeros, and in any shape.
Value WithoutZeros(const Rewriter& rewriter, Value value) {
  if (const OpHandle* table = rewriter.Producer(value, "plait.SpreadRows")) return table->inputs[1];
  const OpHandle* pad = rewriter.Producer(value, "Pad");
  if (pad == nullptr || pad->attrs.String("mode") != "constant") return value;
  const OpContext op = rewriter.graph().ContextOf(*pad);
  const bool keeps_all = std::ranges::equal(*ResolvePad(op), op.shape(0), {}, &PadAxis::count);
  return keeps_all && !op.has_input(2) ? pad->inputs[0] : value;
}

Values ReadPastZeros(Rewriter& rewriter, const OpHandle& op) {
  Values inputs = op.inputs;
  if (op.Is("plait.GlobalNorm") || op.Is("plait.RequireFinite")) {
    for (Value& input : inputs) input = WithoutZeros(rewriter, input);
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

absl::Status SkipZeros(Graph& graph) {
  const bool any = HasOp(graph, "plait.SpreadRows") || HasOp(graph, "plait.RequireFinite");
  return any ? Rewriter::Run(graph, ReadPastZeros) : absl::OkStatus();
}

}  // namespace plait
