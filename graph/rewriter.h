// The one way that a pass changes a graph: a single sweep, in which a rule may replace each op.

#ifndef PLAIT_GRAPH_REWRITER_H_
#define PLAIT_GRAPH_REWRITER_H_

#include <deque>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/folding_budget.h"
#include "graph/graph.h"
#include "ops/op_builder.h"

namespace plait {

// A rule sees an op whose inputs have been rewritten already. It looks back through their producers
// for a pattern, emits whatever should stand in the op's place, and returns the values that replace
// its outputs, or none to keep it. What it emits takes the op's waits, origins and place, gets its
// types if the graph has them, and is folded if its inputs are constant. An op goes as soon as
// nothing uses it, so the counts of uses are always exact.
class Rewriter final : public OpBuilder {
 public:
  using Rule = absl::FunctionRef<Values(Rewriter&, const OpHandle&)>;

  // Fails if the rule calls `Fail` or emits an invalid op, and then leaves `graph` unusable.
  static absl::Status Run(Graph& graph, Rule rule);

  const Graph& graph() const { return graph_; }

  // The index in `graph().ops` of the op that the rule was called with.
  int index() const { return index_; }

  // The op that writes `value`, if it may be merged into the current op: it is on the same place,
  // and waits for nothing.
  const OpHandle* Producer(Value value) const;
  // Likewise, and only if it is a `type`.
  const OpHandle* Producer(Value value, std::string_view type) const;
  // Likewise, and only if `value` has no other use.
  const OpHandle* SoleProducer(Value value, std::string_view type) const;
  int Uses(Value value) const { return nodes_[value].uses; }

  // Whatever is emitted next for the current op takes the origins and place of `op`.
  void EmitAs(const OpHandle& op) { site_ = &op; }
  // Adds the origins of `op` to those of whatever is emitted next for the current op.
  void Absorb(const OpHandle& op);

  // Whether `op` is pure, and all that it reads is known now.
  bool IsFoldable(const OpHandle& op) const;

  // Gives `op` the types of its outputs, if its inputs have theirs, and computes it if it is
  // foldable and within the sweep's budget. Returns the constants then, and otherwise nothing.
  // An op that is `needed` for a shape has a budget of its own.
  Values InferAndFold(const OpHandle& op, bool needed = false);

  Value Constant(Tensor value) override;
  Value Reshape(Value value, Dims shape) override;

 private:
  struct Node {
    OpHandle* producer = nullptr;
    int uses = 0;
    Value replacement = kNoValue;
  };

  explicit Rewriter(Graph& graph);

  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override;
  absl::Status Sweep(Rule rule);
  void Link(OpHandle& op);
  void Forward(Value& value) const;
  Value HoldBack(Value value, const Values& waits);
  void Replace(const OpHandle& op, const Values& replacements);
  void RemoveIfUnused(OpHandle& op);
  void Finish();

  Graph& graph_;
  std::vector<Node> nodes_;  // By value.
  std::deque<OpHandle> emitted_;
  std::vector<OpHandle*> order_;  // Kept and emitted ops. One that was removed has no `def`.
  std::vector<OpHandle*> unused_;
  int index_ = 0;
  const OpHandle* site_ = nullptr;
  Origins absorbed_;
  int64_t live_ops_ = 0;
  FoldingBudget budget_;
  FoldingBudget budget_for_shapes_;
};

// For each value, whether some shape depends on its elements.
std::vector<bool> ShapeGivingValues(const Graph& graph);

}  // namespace plait

#endif  // PLAIT_GRAPH_REWRITER_H_
