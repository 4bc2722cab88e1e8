// Small questions that patterns ask about values.

#ifndef PLAIT_GRAPH_PASSES_MATCH_H_
#define PLAIT_GRAPH_PASSES_MATCH_H_

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "graph/graph.h"
#include "ops/axes.h"
#include "ops/registry.h"

namespace plait {

// The number in `value`, if it is a constant of one element whose rank is at most that of `beside`,
// so that broadcasting the two leaves the shape of `beside` alone.
inline std::optional<double> ScalarBeside(const Graph& graph, Value value, Value beside) {
  const Tensor* constant = graph.constant(value);
  if (!constant || constant->elements() != 1 || constant->rank() > graph.type(beside).rank()) {
    return std::nullopt;
  }
  return constant->ToDoubles()[0];
}

// The operands of a commutative op, both ways round.
inline std::array<std::pair<Value, Value>, 2> BothOrders(const OpHandle& op) {
  return {{{op.inputs[0], op.inputs[1]}, {op.inputs[1], op.inputs[0]}}};
}

inline bool HasOp(const Graph& graph, std::string_view type) {
  const OpDef* def = FindOp(type);
  return std::ranges::find(graph.ops, def, &OpHandle::def) != graph.ops.end();
}

inline Shape PermutationOf(const Graph& graph, const OpHandle& transpose) {
  return *PermutationOf(graph.ContextOf(transpose));
}

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_MATCH_H_
