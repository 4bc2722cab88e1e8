#include "executor/storage.h"

#include <algorithm>
#include <utility>

#include "ops/registry.h"

namespace plait {
namespace {

class StorageAssigner {
 public:
  explicit StorageAssigner(Graph& graph) : graph_(graph), returned_(graph.vars.size()) {
    for (Value value = 0; value < std::ssize(graph.vars); ++value) parents_.push_back({value, 0});
  }

  Storage Run() && {
    for (OpHandle& op : std::exchange(graph_.ops, {})) {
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
    for (Commit& commit : graph_.commits) {
      if (graph_.vars[Find(commit.value).root].kind == VarKind::kState) {
        commit.value = Copy(commit.value, {.place = commit.place});
      }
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

  Value Copy(Value value, const OpHandle& site) {
    const Value copy = graph_.AddVar({{graph_.type(value)}});
    graph_.vars[copy].home = {site.place};
    parents_.push_back({copy, 0});
    returned_.push_back(false);
    Add({FindOp("plait.Copy"), {}, {value}, {copy}, site.waits, site.origins, site.place},
        Bytes(value) == 0);
    return copy;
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
