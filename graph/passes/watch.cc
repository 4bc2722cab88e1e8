#include <utility>
#include <vector>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait {

// Each "plait.Watch" stands just before the first use of its value, so that the backward pass
// finishes with that gradient as early as it can.
absl::Status WatchVariables(Graph& graph) {
  if (!HasOp(graph, "plait.Gradient")) return absl::OkStatus();
  std::vector<const OpHandle*> askers(graph.vars.size());
  std::vector<OpHandle> ops = std::exchange(graph.ops, {});
  for (const OpHandle& op : ops) {
    if (!op.Is("plait.Gradient") || op.inputs.size() < op.outputs.size()) continue;
    for (Value x : absl::MakeSpan(op.inputs).last(op.outputs.size())) askers[x] = &op;
  }
  std::vector<Value> watched(graph.vars.size(), kNoValue);
  for (OpHandle& op : ops) {
    for (Value& input : op.inputs) {
      if (input == kNoValue || askers[input] == nullptr) continue;
      if (watched[input] == kNoValue) {
        watched[input] = graph.AddVar({{.name = graph.vars[input].name}});
        graph.ops.push_back({.def = FindOp("plait.Watch"),
                             .inputs = {input},
                             .outputs = {watched[input]},
                             .origins = askers[input]->origins,
                             .place = askers[input]->place});
      }
      input = watched[input];
    }
    graph.ops.push_back(std::move(op));
  }
  return absl::OkStatus();
}

}  // namespace plait
