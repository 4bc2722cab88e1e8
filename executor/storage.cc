#include "executor/storage.h"

#include <algorithm>
#include <utility>

#include "ops/registry.h"

namespace plait {
namespace {

// For each value, whether an update makes it in place. That takes an op whose outputs are read by
// nothing but the commits of the very variables that it updates.
std::vector<bool> MadeInPlace(const Graph& graph) {
  std::vector<bool> in_place(graph.vars.size());
  if (graph.commits.empty()) return in_place;
  std::vector<int> uses(graph.vars.size());
  std::vector<int> slots(graph.vars.size(), -1);
  for (const OpHandle& op : graph.ops) ForEachDependency(op, [&](Value value) { ++uses[value]; });
  for (Value output : graph.outputs) ++uses[output];
  for (const Commit& commit : graph.commits) {
    ++uses[commit.value];
    slots[commit.value] = commit.state;
  }
  for (const OpHandle& op : graph.ops) {
    const auto only_commits = [&](Value before, Value after) {
      const VarHandle& var = graph.vars[before];
      return var.kind == VarKind::kState && uses[after] == 1 && slots[after] == var.slot;
    };
    if (!op.def->updates) continue;
    const auto updated = absl::MakeSpan(op.inputs).first(op.outputs.size());
    if (!std::ranges::equal(updated, op.outputs, only_commits)) continue;
    for (Value output : op.outputs) in_place[output] = true;
  }
  return in_place;
}

class StorageAssigner {
 public:
  explicit StorageAssigner(Graph& graph) : graph_(graph), returned_(graph.vars.size()) {
    for (Value value = 0; value < std::ssize(graph.vars); ++value) parents_.push_back({value, 0});
  }

  Storage Run() && {
    const std::vector<bool> in_place = MadeInPlace(graph_);
    std::vector<OpHandle> commit_ops;
    for (OpHandle& op : std::exchange(graph_.ops, {})) {
      if (in_place[op.outputs[0]]) {
        commit_ops.push_back(std::move(op));
        continue;
      }
      const auto empty = [&](Value value) { return Bytes(value) == 0; };
      const bool does_nothing =
          std::ranges::all_of(op.outputs, empty) || TryViews(op) || TryParts(op);
      Add(std::move(op), does_nothing);
    }
    for (Value& output : graph_.outputs) {
      if (!IsMovableTo(Place(), output)) output = Copy(output, {});
      MakeRoot(output);
      returned_[output] = true;
    }
    for (OpHandle& op : commit_ops) {
      for (size_t i = op.outputs.size(); i < op.inputs.size(); ++i)
        KeepOutOfState(op.inputs[i], op);
    }
    for (Commit& commit : graph_.commits) {
      if (in_place[commit.value]) continue;
      const OpHandle site = {.place = commit.place};
      KeepOutOfState(commit.value, site);
      commit.value = commit_ops.emplace_back(CopyOf(commit.value, site)).outputs[0];
    }
    storage_.first_commit = static_cast<int>(graph_.ops.size());
    for (OpHandle& op : commit_ops) {
      const bool does_nothing = Bytes(op.outputs[0]) == 0;
      Add(std::move(op), does_nothing);
    }
    for (Value value = 0; value < std::ssize(parents_); ++value) Find(value);
    storage_.positions = std::move(parents_);
    return std::move(storage_);
  }

 private:
  int64_t Bytes(Value value) const { return graph_.type(value).bytes(); }

  // Path halving keeps long chains of aliases near-linear.
  Storage::Position Find(Value value) {
    Storage::Position found = {value, 0};
    while (parents_[found.root].root != found.root) {
      Storage::Position& link = parents_[found.root];
      link = {parents_[link.root].root, link.offset + parents_[link.root].offset};
      found = {link.root, found.offset + link.offset};
    }
    return parents_[value] = found;
  }

  // Whether `value` is the whole of a root that may still be put anywhere in the memory of `place`.
  bool IsMovableTo(Place place, Value value) {
    const Value root = Find(value).root;
    return graph_.vars[root].kind == VarKind::kComputed && !returned_[root] &&
           Bytes(root) == Bytes(value) && graph_.vars[root].home == Home{place};
  }

  void MakeRoot(Value movable) {
    parents_[Find(movable).root] = {movable, 0};
    parents_[movable] = {movable, 0};
  }

  void Nest(Value part, Value whole, int64_t offset) {
    if (Bytes(part) == 0) return;
    MakeRoot(part);
    parents_[part] = {whole, offset};
    storage_.aliases.push_back({part, whole, offset});
  }

  bool TryViews(const OpHandle& op) {
    const auto offsets = op.def->views ? op.def->views(graph_.ContextOf(op)) : std::nullopt;
    if (!offsets) return false;
    for (size_t i = 0; i < op.outputs.size(); ++i) Nest(op.outputs[i], op.inputs[0], (*offsets)[i]);
    return true;
  }

  bool TryParts(OpHandle& op) {
    const auto offsets = op.def->parts ? op.def->parts(graph_.ContextOf(op)) : std::nullopt;
    if (!offsets ||
        std::ranges::none_of(op.inputs, [&](Value v) { return IsMovableTo(op.place, v); }))
      return false;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      Value& part = op.inputs[i];
      if (Bytes(part) > 0 && !IsMovableTo(op.place, part)) part = Copy(part, op);
      Nest(part, op.outputs[0], (*offsets)[i]);
    }
    return true;
  }

  OpHandle CopyOf(Value value, const OpHandle& site) {
    const Value copy = graph_.AddVar({{graph_.type(value)}});
    graph_.vars[copy].home = {site.place};
    parents_.push_back({copy, 0});
    returned_.push_back(false);
    return {FindOp("plait.Copy"), {},           {value},    {copy},
            site.waits,           site.origins, site.place, site.exchanges};
  }

  Value Copy(Value value, const OpHandle& site) {
    Add(CopyOf(value, site), Bytes(value) == 0);
    return graph_.ops.back().outputs[0];
  }

  // What the commit reads must not depend on the order of its writes.
  void KeepOutOfState(Value& value, const OpHandle& site) {
    if (graph_.vars[Find(value).root].kind == VarKind::kState) value = Copy(value, site);
  }

  void Add(OpHandle op, bool does_nothing) {
    graph_.ops.push_back(std::move(op));
    storage_.does_nothing.push_back(does_nothing);
  }

  Graph& graph_;
  std::vector<Storage::Position> parents_;  // A forest over the values.
  std::vector<bool> returned_;
  Storage storage_;
};

}  // namespace

Storage AssignStorage(Graph& graph) { return StorageAssigner(graph).Run(); }

}  // namespace plait
