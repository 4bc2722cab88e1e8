#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

// For each value, the first that is known to equal it. Frontends write out a scalar or a list of
// axes anew for each use, so small constants are compared by their elements.
std::vector<Value> Representatives(const Graph& graph) {
  constexpr int64_t kSmallBytes = 256;
  absl::flat_hash_map<std::tuple<DType, Dims, std::string_view>, Value> seen;
  std::vector<Value> representatives(graph.vars.size());
  for (Value value = 0; value < std::ssize(graph.vars); ++value) {
    representatives[value] = value;
    const Tensor* constant = graph.constant(value);
    if (constant == nullptr || constant->bytes() > kSmallBytes || !IsElement(constant->dtype()))
      continue;
    const std::string_view bits(constant->data<char>(), constant->bytes());
    representatives[value] =
        seen.try_emplace({constant->dtype(), constant->shape(), bits}, value).first->second;
  }
  return representatives;
}

struct Expression {
  template <typename H>
  friend H AbslHashValue(H state, const Expression& e) {
    return H::combine(std::move(state), e.op->def, e.inputs, e.op->waits, e.attrs.Hash());
  }
  friend bool operator==(const Expression& a, const Expression& b) {
    return a.op->def == b.op->def && a.inputs == b.inputs && a.attrs == b.attrs &&
           a.op->outputs.size() == b.op->outputs.size() && a.op->waits == b.op->waits &&
           a.op->place == b.op->place;
  }

  const OpHandle* op;
  Values inputs;
  Attributes attrs;
};

}  // namespace

absl::Status EliminateCommonSubexpressions(Graph& graph) {
  const std::vector<Value> representatives = Representatives(graph);
  absl::flat_hash_set<Expression> computed;
  computed.reserve(graph.ops.size());
  return Rewriter::Run(graph, [&](Rewriter&, const OpHandle& op) -> Values {
    // A check is the one effect that need not be had twice, whatever its message.
    const bool check = op.def->has_effect && op.def->name.starts_with("plait.Require");
    if ((op.def->has_effect && !check) || op.Is("plait.Done")) return {};
    Expression expression{&op, op.inputs, check ? Attributes() : op.attrs};
    for (Value& input : expression.inputs) {
      if (input != kNoValue) input = representatives[input];
    }
    const auto [first, fresh] = computed.insert(std::move(expression));
    return fresh ? Values() : first->op->outputs;
  });
}

}  // namespace plait
