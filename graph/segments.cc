// Each op gets the earliest level that it can have. An even level is a segment, and an odd one
// holds the ops that run between two.

#include "graph/segments.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <utility>

#include "device/error.h"
#include "ops/registry.h"

namespace plait {
namespace {

constexpr int kInputLevel = 1;
constexpr int kFirstSegmentLevel = 2;
constexpr int64_t kMostKeyElements = int64_t{2} * kMaxRank;

// What it takes to know a value's elements when its segment is planned.
enum class Needs : uint8_t {
  kShapes,
  kKey,  // The elements of some small inputs of the segment, which then select the plan.
  kRun,
};

bool KeepsAllElements(const OpHandle& op) {
  static constexpr std::string_view kTypes[] = {"CastLike", "Concat",  "Flatten",  "Identity",
                                                "Reshape",  "Squeeze", "Unsqueeze"};
  return op.def->elementwise || std::ranges::find(kTypes, op.def->name) != std::end(kTypes);
}

// For each value, whether it is fit to select a plan by: it gives a shape and is no larger than
// one, or it is declared to be as few integers.
std::vector<bool> SmallValues(const Graph& graph) {
  std::vector<bool> small(graph.vars.size());
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    const bool all = small[op->outputs[0]] && KeepsAllElements(*op);
    for (int i = 0; i < std::ssize(op->inputs); ++i) {
      if (op->inputs[i] == kNoValue) continue;
      if (op->def->static_inputs.contains(i) || (all && op->Reads(i))) small[op->inputs[i]] = true;
    }
  }
  for (size_t i = 0; i < graph.declared.size(); ++i) {
    const std::optional<Shape>& shape = graph.declared[i].shape;
    if (!shape || IsFloat(graph.declared[i].dtype)) continue;
    if (!TensorType{DType::kBool, *shape}.Validate().ok()) continue;
    if (NumElements(*shape) <= kMostKeyElements) small[graph.inputs[i]] = true;
  }
  return small;
}

class Levels {
 public:
  // No value that a gradient is asked about is watched before `watch_level`.
  explicit Levels(const Graph& graph, int watch_level = 0)
      : graph_(graph), small_(SmallValues(graph)), values_(graph.vars.size()) {
    for (size_t value = 0; value < values_.size(); ++value) {
      const VarKind kind = graph.vars[value].kind;
      if (kind == VarKind::kInput) values_[value] = {kInputLevel, Needs::kRun};
      if (kind == VarKind::kState) values_[value] = {kFirstSegmentLevel, Needs::kRun};
    }
    const bool differentiated =
        std::ranges::count(graph.ops, FindOp("plait.Gradient"), &OpHandle::def) > 0;
    for (const OpHandle& op : graph.ops) {
      int level = op.Is("plait.Watch") ? std::max(watch_level, kInputLevel) : kInputLevel;
      ForEachDependency(op, [&](Value value) { level = std::max(level, values_[value].level); });
      const bool between = op.def->RunsBetweenPlans() || (!differentiated && IsMovingSlice(op));
      const Fact fact =
          between ? Fact{level | 1, Needs::kRun} : PlaceInSegment(op, level + level % 2);
      for (Value output : op.outputs) values_[output] = fact;
    }
  }

  int of(Value value) const { return values_[value].level; }
  int of(const OpHandle& op) const { return of(op.outputs[0]); }

 private:
  struct Fact {
    int level = 0;
    Needs needs = Needs::kShapes;
  };

  Needs NeedsAt(int level, Value value) const {
    const auto [made_at, needs] = values_[value];
    const bool key = made_at < level && small_[value] && graph_.vars[value].kind != VarKind::kState;
    return key ? std::min(needs, Needs::kKey) : needs;
  }

  // A window that moves with the data, or with a loop's counter, would select a new plan at each
  // position. Taken between plans, it leaves only its shape to select one.
  bool IsMovingSlice(const OpHandle& op) const {
    const auto moves = [&](Value bound) {
      if (bound == kNoValue) return false;
      return graph_.nested ? values_[bound].needs != Needs::kShapes
                           : NeedsAt(kFirstSegmentLevel, bound) == Needs::kRun;
    };
    return op.Is("Slice") && std::ranges::any_of(absl::MakeSpan(op.inputs).subspan(1), moves);
  }

  Fact PlaceInSegment(const OpHandle& op, int level) const {
    const auto most = [&](auto counts) {
      Needs needs = Needs::kShapes;
      for (int i = 0; i < std::ssize(op.inputs); ++i) {
        if (op.inputs[i] != kNoValue && counts(i))
          needs = std::max(needs, NeedsAt(level, op.inputs[i]));
      }
      return needs;
    };
    if (most([&](int i) { return op.def->static_inputs.contains(i); }) == Needs::kRun) level += 2;
    if (op.def->has_effect) return {level, Needs::kRun};
    const Needs needs = most([&](int i) { return !op.def->type_only_inputs.contains(i); });
    // Work on weights is too much to do again for each new key.
    const auto is_weight = [&](Value input) {
      return input != kNoValue && graph_.constant(input) &&
             graph_.type(input).elements() > kMostKeyElements;
    };
    return {level, needs == Needs::kKey && std::ranges::any_of(op.inputs, is_weight) ? Needs::kRun
                                                                                     : needs};
  }

  const Graph& graph_;
  std::vector<bool> small_;
  std::vector<Fact> values_;
};

// Only a segment can read state. So whatever needs it elsewhere, or to select a plan, gets a copy.
void CopyStateOut(Graph& graph) {
  const std::vector<bool> small = SmallValues(graph);
  const Levels levels(graph);
  std::vector<OpHandle> copies;
  std::unordered_map<Value, Value> copied;
  const auto copy = [&](Value& value, const Origins& origins) {
    if (value == kNoValue || graph.vars[value].kind != VarKind::kState) return;
    const auto [found, fresh] = copied.try_emplace(value);
    if (fresh) {
      found->second = graph.AddVar({{.name = graph.vars[value].name}});
      copies.push_back({FindOp("Identity"),
                        {},
                        {value},
                        {found->second},
                        {},
                        origins,
                        graph.vars[value].home.place});
    }
    value = found->second;
  };
  for (OpHandle& op : graph.ops) {
    for (Value& input : op.inputs) {
      const bool elsewhere = levels.of(op) % 2 == 1 || (input != kNoValue && small[input]);
      if (elsewhere) copy(input, op.origins);
    }
  }
  for (Value& output : graph.outputs) copy(output, {});
  graph.ops.insert(graph.ops.begin(), copies.begin(), copies.end());
}

// Puts all that lies between the watched values and their gradients in one segment.
absl::StatusOr<Levels> LevelsForGradients(const Graph& graph) {
  const auto last_gradient = [&](const Levels& levels) {
    int last = 0;
    for (const OpHandle& op : graph.ops) {
      if (op.Is("plait.Gradient")) last = std::max(last, levels.of(op));
    }
    return last;
  };
  Levels earliest(graph);
  const int wanted = last_gradient(earliest);
  if (wanted <= kFirstSegmentLevel) return earliest;
  Levels levels(graph, wanted);
  if (last_gradient(levels) == wanted) return levels;
  const auto cut =
      std::ranges::find_if(graph.ops, [&](const OpHandle& op) { return levels.of(op) > wanted; });
  return graph.Blame(
      cut->origins,
      Unsupported(
          "it would end a plan before a gradient is complete, but no gradient passes through ",
          "control flow, sequences or a shape that depends on data"));
}

// Copies the ops of one level into a graph of their own.
class SegmentWriter {
 public:
  explicit SegmentWriter(const Graph& whole) : whole_(whole), graph_{whole.program, whole.block} {}

  // Whatever ran before the segment needs no waiting for.
  void Add(OpHandle op, const std::vector<bool>& leaves) {
    const auto drop_earlier = [&](Values& values) {
      absl::erase_if(values, [&](Value value) { return !own_.contains(value); });
    };
    drop_earlier(op.waits);
    if (op.Is("plait.Done")) drop_earlier(op.inputs);
    for (Value& input : op.inputs) input = Import(input);
    for (Value& wait : op.waits) wait = own_.at(wait);
    for (Value& output : op.outputs) {
      const Value original = output;
      output = own_[original] = graph_.AddVar(whole_.vars[original]);
      if (!leaves[original]) continue;
      graph_.outputs.push_back(output);
      part_.outputs.push_back(original);
    }
    graph_.ops.push_back(std::move(op));
  }

  void Add(Commit commit) {
    commit.value = Import(commit.value);
    graph_.commits.push_back(commit);
  }

  Part Finish() && {
    part_.segment = std::move(graph_);
    return std::move(part_);
  }

 private:
  Value Import(Value value) {
    if (value == kNoValue) return value;
    const auto [found, fresh] = own_.try_emplace(value);
    if (!fresh) return found->second;
    VarHandle var = whole_.vars[value];
    if (var.kind != VarKind::kConstant && var.kind != VarKind::kState) {
      var.kind = VarKind::kInput;
      var.slot = static_cast<int>(graph_.inputs.size());
      graph_.inputs.push_back(static_cast<Value>(graph_.vars.size()));
      part_.inputs.push_back(value);
    }
    return found->second = graph_.AddVar(std::move(var));
  }

  const Graph& whole_;
  Graph graph_;
  Part part_;
  std::unordered_map<Value, Value> own_;  // By value of the whole.
};

// For each value, whether something of another level reads it.
std::vector<bool> ValuesThatLeave(const Graph& graph, const Levels& levels, int commit_level) {
  std::vector<bool> leaves(graph.vars.size());
  const auto read = [&](Value value, int level) {
    if (value != kNoValue && levels.of(value) != level) leaves[value] = true;
  };
  for (const OpHandle& op : graph.ops) {
    if (op.Is("plait.Done")) continue;
    for (Value input : op.inputs) read(input, levels.of(op));
  }
  for (const Commit& commit : graph.commits) read(commit.value, commit_level);
  for (Value output : graph.outputs) leaves[output] = true;
  return leaves;
}

}  // namespace

bool IsOneSegment(const Graph& graph) {
  const auto is_tensor = [](const Input& input) {
    return !input.sequence && !input.optional && !input.sparse;
  };
  const auto gives_tensor = [&](Value output) { return IsElement(graph.type(output).dtype); };
  const Levels levels(graph);
  return std::ranges::all_of(graph.declared, is_tensor) &&
         std::ranges::all_of(graph.outputs, gives_tensor) &&
         std::ranges::all_of(
             graph.ops, [&](const OpHandle& op) { return levels.of(op) == kFirstSegmentLevel; });
}

absl::StatusOr<std::vector<Part>> Partition(Graph& graph) {
  CopyStateOut(graph);
  ASSIGN_OR_RETURN(const Levels levels, LevelsForGradients(graph));
  std::map<int, std::vector<int>> ops_by_level;
  for (int i = 0; i < std::ssize(graph.ops); ++i)
    ops_by_level[levels.of(graph.ops[i])].push_back(i);
  const int last = ops_by_level.empty() ? kInputLevel : ops_by_level.rbegin()->first;
  const int commit_level = last + last % 2;
  if (!graph.commits.empty()) ops_by_level.try_emplace(commit_level);
  const std::vector<bool> leaves = ValuesThatLeave(graph, levels, commit_level);

  std::vector<Part> parts;
  for (const auto& [level, ops] : ops_by_level) {
    if (level % 2 == 1) {
      for (int op : ops)
        parts.push_back({std::nullopt, op, graph.ops[op].inputs, graph.ops[op].outputs});
      continue;
    }
    SegmentWriter writer(graph);
    for (int op : ops) writer.Add(graph.ops[op], leaves);
    if (level == commit_level) {
      for (const Commit& commit : graph.commits) writer.Add(commit);
    }
    parts.push_back(std::move(writer).Finish());
  }
  return parts;
}

}  // namespace plait
