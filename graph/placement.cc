#include "graph/placement.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ops/registry.h"

namespace plait {
namespace {

class Placer {
 public:
  Placer(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel,
         absl::FunctionRef<bool(Place, Place)> are_peers)
      : graph_(graph),
        has_kernel_(has_kernel),
        are_peers_(are_peers),
        producers_(graph.Producers()) {}

  void Run() {
    for (OpHandle& op : graph_.ops) PlaceOp(op);
    exchanging_ = false;
    for (Value& output : graph_.outputs) output = Bring(output, Place());
    for (Commit& commit : graph_.commits) commit.value = Bring(commit.value, commit.place);
    if (copies_.empty()) return;

    std::vector<OpHandle> ops = std::exchange(graph_.ops, {});
    auto copy = copies_.begin();
    for (int index = -1; index < std::ssize(ops); ++index) {
      if (index >= 0) graph_.ops.push_back(std::move(ops[index]));
      for (; copy != copies_.end() && copy->first == index; ++copy) {
        graph_.ops.push_back(std::move(copy->second));
      }
    }
  }

 private:
  bool IsEmpty(Value value) const { return graph_.type(value).bytes() == 0; }
  Home HomeOf(Value value) const { return graph_.vars[value].home; }

  void PlaceOp(OpHandle& op) {
    if (std::ranges::all_of(op.outputs, [&](Value value) { return IsEmpty(value); })) return;
    exchanging_ = op.exchanges;
    const bool view = op.def->views != nullptr && op.def->views(graph_.ContextOf(op));
    if (view && graph_.type(op.outputs[0]).bytes() == graph_.type(op.inputs[0]).bytes()) {
      // Moving all of the input could save nothing.
      op.place = HomeOf(op.inputs[0]).owner();
    } else if (!view && !op.place.is_host() && !has_kernel_(graph_.ContextOf(op))) {
      op.place = Place();
    }
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (op.Reads(i)) op.inputs[i] = Bring(op.inputs[i], op.place);
    }
    for (Value output : op.outputs) {
      graph_.vars[output].home = view ? HomeOf(op.inputs[0]) : Home{op.place};
    }
  }

  // `value`, where an op on `place` can reach it.
  Value Bring(Value value, Place place) {
    const Home home = HomeOf(value);
    if (home.owner() == place || IsEmpty(value)) return value;
    if (graph_.vars[value].kind == VarKind::kConstant) return Twin(value, {place});
    if (place.is_host()) return Copy(value, home.place, {home.place, /*pinned=*/true});
    if (home.owner().is_host() || !are_peers_(home.place, place)) {
      value = Bring(value, Place());
      if (const Home staging = {place, /*pinned=*/true}; HomeOf(value) != staging) {
        value = Copy(value, Place(), staging);
      }
    }
    return Copy(value, place, {place});
  }

  Value Twin(Value value, Home home) {
    const auto [twin, fresh] = twins_.try_emplace({value, home});
    if (fresh) {
      twin->second = graph_.AddVar(graph_.vars[value]);
      graph_.vars.back().home = home;
      producers_.push_back(producers_[value]);
    }
    return twin->second;
  }

  Value Copy(Value value, Place runs_on, Home to) {
    if (const auto found = twins_.find({value, to}); found != twins_.end()) return found->second;
    const Value copy = Twin(value, to);
    graph_.vars[copy] = {{graph_.type(value)}, VarKind::kComputed, 0, -1, to};
    const int producer = producers_[value];
    const Origins origins = producer < 0 ? Origins() : graph_.ops[producer].origins;
    copies_.emplace(
        producer,
        OpHandle{FindOp("plait.Copy"), {}, {value}, {copy}, {}, origins, runs_on, exchanging_});
    return copy;
  }

  Graph& graph_;
  absl::FunctionRef<bool(const OpContext&)> has_kernel_;
  absl::FunctionRef<bool(Place, Place)> are_peers_;
  std::vector<int> producers_;  // By value. A copy has that of its original.
  bool exchanging_ = false;     // Whether the op that is being placed is part of an exchange.
  std::map<std::pair<Value, Home>, Value> twins_;
  std::multimap<int, OpHandle> copies_;  // By the op that they follow, and then in order.
};

}  // namespace

void PlaceValues(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel,
                 absl::FunctionRef<bool(Place, Place)> are_peers) {
  Placer(graph, has_kernel, are_peers).Run();
}

}  // namespace plait
