// Appends ops to a graph, for the rewrites that change the order of ops, which one sweep of a
// `Rewriter` cannot. What it emits has no types until the graph is folded.

#ifndef PLAIT_GRAPH_REPLICAS_WRITER_H_
#define PLAIT_GRAPH_REPLICAS_WRITER_H_

#include <utility>

#include "graph/graph.h"
#include "ops/registry.h"

namespace plait {

class GraphWriter final : public OpBuilder {
 public:
  explicit GraphWriter(Graph& graph) : graph_(graph) {}

  // Whatever is emitted next takes the origins of `op`, and is on `place`.
  void EmitAs(const OpHandle& op, Place place, bool exchanges = false) {
    site_ = {.origins = op.origins, .place = place, .exchanges = exchanges};
  }
  void EmitAs(const OpHandle& op) { EmitAs(op, op.place); }

  // Makes `old`, whose own writer is gone, equal to `value`.
  void Define(Value old, Value value) {
    if (status().ok()) Add(*FindOp("Identity"), {{value}}, {old});
  }

  Value Constant(Tensor value) override { return graph_.AddConstant(std::move(value)); }

 private:
  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override {
    Values outputs(call.num_outputs);
    for (Value& output : outputs) output = graph_.AddVar({});
    Add(def, std::move(call), outputs);
    return outputs;
  }

  void Add(const OpDef& def, OpCall call, Values outputs) {
    OpHandle& op = graph_.ops.emplace_back(site_);
    op.def = &def;
    op.attrs = std::move(call.attrs);
    op.inputs = std::move(call.inputs);
    op.outputs = std::move(outputs);
  }

  Graph& graph_;
  OpHandle site_;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_WRITER_H_
