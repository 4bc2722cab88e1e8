// A group is an op together with the ops of its shape that only the group reads. It has one result,
// so fusing it can make no cycle and repeats no work.

#include <vector>

#include "graph/passes/passes.h"
#include "graph/passes/region_builder.h"
#include "graph/rewriter.h"
#include "ops/region.h"

namespace plait {
namespace {

struct Group {
  struct Member {
    int op;
    ScalarOp scalar;
  };
  absl::InlinedVector<Member, 4> members;  // Last first.
  int most_inputs = 1;
};

// For each op that ends a group, that group.
std::vector<Group> FindGroups(const Graph& graph) {
  constexpr int kUnread = -1;
  constexpr int kEscapes = -2;
  std::vector<int> read_by(graph.vars.size(), kUnread);  // The group, by its last op.
  for (Value output : graph.outputs) read_by[output] = kEscapes;
  for (const Commit& commit : graph.commits) read_by[commit.value] = kEscapes;

  std::vector<Group> groups(graph.ops.size());
  for (int index = static_cast<int>(graph.ops.size()); index-- > 0;) {
    const OpHandle& op = graph.ops[index];
    const TensorType& result = graph.type(op.outputs[0]);
    const std::optional<ScalarOp> scalar =
        op.def->elementwise ? AsScalarOp(graph.ContextOf(op)) : std::nullopt;
    int home = kEscapes;
    if (scalar) {
      const int reader = read_by[op.outputs[0]];
      const int added_inputs = ArityOf(*scalar) - 1;
      if (reader >= 0 && op.waits.empty() && op.place == graph.ops[reader].place &&
          TensorType{graph.type(op.inputs.back()).dtype, result.shape} ==
              graph.type(graph.ops[reader].outputs[0]) &&
          groups[reader].members.size() < kMaxRegionInstructions &&
          groups[reader].most_inputs + added_inputs <= kMaxRegionInputs) {
        home = reader;
      } else if (result.dtype != DType::kBool) {
        home = index;
      }
      if (home != kEscapes) {
        groups[home].members.push_back({index, *scalar});
        groups[home].most_inputs += added_inputs;
      }
    }
    ForEachDependency(op, [&](Value input) {
      read_by[input] = read_by[input] == kUnread || read_by[input] == home ? home : kEscapes;
    });
  }
  return groups;
}

Values FuseGroup(Rewriter& rewriter, const Group& group) {
  const Graph& graph = rewriter.graph();
  // An op on its own has the same kernel already, unless it reads a bool.
  if (group.members.empty()) return {};
  if (group.members.size() == 1 && group.members[0].scalar != ScalarOp::kWhere) return {};

  RegionBuilder builder;
  for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
    const OpHandle& op = graph.ops[member->op];
    builder.Append(Region::Of(member->scalar), op.inputs, op.outputs[0]);
    rewriter.Absorb(op);
  }
  const DType dtype = graph.type(graph.ops[rewriter.index()].outputs[0]).dtype;
  Values inputs = builder.inputs();
  for (Value& input : inputs) input = rewriter.Cast(input, dtype);
  return {rewriter.Op("plait.Elementwise", inputs, {{"code", builder.Build().ToString()}})};
}

}  // namespace

absl::Status FuseElementwise(Graph& graph) {
  const std::vector<Group> groups = FindGroups(graph);
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle&) {
    return FuseGroup(rewriter, groups[rewriter.index()]);
  });
}

}  // namespace plait
