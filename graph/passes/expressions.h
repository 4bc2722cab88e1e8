// Tells when an op computes what an earlier one did.

#ifndef PLAIT_GRAPH_PASSES_EXPRESSIONS_H_
#define PLAIT_GRAPH_PASSES_EXPRESSIONS_H_

#include <cstddef>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/graph.h"

namespace plait {

// For one sweep of `graph`. Frontends write out a scalar or a list of axes anew for each use, so
// small constants are compared by their elements.
class Expressions {
 public:
  explicit Expressions(const Graph& graph) : graph_(graph) {
    results_.reserve(graph.ops.size() / 4);
  }

  // What the caller stored here for an op that is like `op` and has `attrs`; empty at first.
  Values& ResultsOf(const OpHandle& op, const Attributes& attrs) {
    Key key = {op.def, op.inputs, op.waits, attrs, op.outputs.size(), op.place};
    for (Value& input : key.inputs) input = Representative(input);
    return results_[std::move(key)];
  }

  // Likewise for an op of a typed graph that is to be folded, where operands of which only the type
  // matters are alike if their types are.
  Values& ConstantsOf(OpHandle op) {
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      Value& input = op.inputs[i];
      if (input == kNoValue || !op.def->type_only_inputs.contains(i)) continue;
      input =
          types_.try_emplace({graph_.type(input).dtype, graph_.shape(input)}, input).first->second;
    }
    return ResultsOf(op, op.attrs);
  }

 private:
  template <typename From, typename To>
  using Table = std::unordered_map<From, To, absl::Hash<From>>;

  struct Key {
    template <typename H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.def, key.inputs, key.waits, key.attrs.Hash());
    }
    friend bool operator==(const Key&, const Key&) = default;

    const OpDef* def;
    Values inputs;
    Values waits;
    Attributes attrs;
    size_t outputs;
    Place place;
  };

  // The first value that is known to equal `value`.
  Value Representative(Value value) {
    constexpr int64_t kSmallBytes = 256;
    const Tensor* constant = value == kNoValue ? nullptr : graph_.constant(value);
    if (constant == nullptr || constant->bytes() > kSmallBytes || !IsElement(constant->dtype()))
      return value;
    const std::string_view bits(constant->data<char>(), constant->bytes());
    return constants_.try_emplace({constant->dtype(), constant->shape(), bits}, value)
        .first->second;
  }

  const Graph& graph_;
  Table<std::tuple<DType, Dims, std::string_view>, Value> constants_;
  Table<std::pair<DType, Dims>, Value> types_;
  Table<Key, Values> results_;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_EXPRESSIONS_H_
