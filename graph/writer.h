// Appends ops to a graph: to build one, and for the rewrites that one sweep of a `Rewriter` cannot
// make. What it emits has no types until the graph is folded.

#ifndef PLAIT_GRAPH_WRITER_H_
#define PLAIT_GRAPH_WRITER_H_

#include <string_view>
#include <utility>

#include "graph/graph.h"

namespace plait {

class GraphWriter : public OpBuilder {
 public:
  explicit GraphWriter(Graph& graph) : graph_(graph) {}

  // Whatever is emitted next takes the origins of `op`, and is on `place`.
  void EmitAs(const OpHandle& op, Place place, bool exchanges = false) {
    site_ = {.origins = op.origins, .place = place, .exchanges = exchanges};
  }
  void EmitAs(const OpHandle& op) { EmitAs(op, op.place); }

  // Makes `old`, whose own writer is gone, equal to `value`.
  void Define(Value old, Value value) { Define(old, "Identity", {value}); }
  // Makes it the result of an op that has no attributes.
  void Define(Value old, std::string_view type, Values inputs);

  Value Constant(Tensor value) override { return graph_.AddConstant(std::move(value)); }

 protected:
  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override;

  Graph& graph_;
  OpHandle site_;  // The waits, origins and place of whatever is emitted now.

 private:
  void Add(const OpDef& def, OpCall call, Values outputs);
};

}  // namespace plait

#endif  // PLAIT_GRAPH_WRITER_H_
