#include "graph/replicas/replicate.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/pipeline.h"
#include "graph/replicas/buckets.h"
#include "graph/replicas/cargo.h"
#include "graph/replicas/collectives.h"
#include "graph/replicas/distribute.h"
#include "graph/writer.h"

namespace plait {
namespace {

// The survey has held the commits to their variables' types, which shards do not have.
absl::StatusOr<Graph> AssignReplicaTypes(Graph graph, absl::Span<const Tensor> inputs) {
  std::vector<Commit> commits = std::exchange(graph.commits, {});
  const size_t outputs = graph.outputs.size();
  for (const Commit& commit : commits) graph.outputs.push_back(commit.value);
  ASSIGN_OR_RETURN(graph, AssignTypes(std::move(graph), inputs));
  for (size_t i = 0; i < commits.size(); ++i) commits[i].value = graph.outputs[outputs + i];
  graph.outputs.resize(outputs);
  graph.commits = std::move(commits);
  return graph;
}

// Moves the values of `part` into `all`, with which it shares its inputs.
void Adopt(Graph& all, Graph& part) {
  std::vector<Value> numbers;
  numbers.reserve(part.vars.size());
  for (VarHandle& var : part.vars) {
    numbers.push_back(var.kind == VarKind::kInput ? all.inputs[var.slot]
                                                  : all.AddVar(std::move(var)));
  }
  const auto renumber = [&](Value& value) { value = value == kNoValue ? value : numbers[value]; };
  for (OpHandle& op : part.ops) {
    for (Values* values : {&op.inputs, &op.waits, &op.outputs})
      std::ranges::for_each(*values, renumber);
  }
  std::ranges::for_each(part.outputs, renumber);
  std::ranges::for_each(part.commits, renumber, &Commit::value);
  all.commits.insert(all.commits.end(), part.commits.begin(), part.commits.end());
}

// Takes the ops of each replica in turn up to its next collective, and makes one op of those.
void Interleave(Graph& all, absl::Span<ReplicaGraph> replicas, const Team& team) {
  Strings devices;
  for (Place place : team.places) devices.push_back(place.ToString());
  std::vector<size_t> next(replicas.size());
  while (true) {
    std::optional<OpHandle> spanning;
    for (size_t r = 0; r < replicas.size(); ++r) {
      std::vector<OpHandle>& ops = replicas[r].graph.ops;
      while (next[r] < ops.size() && !IsCollective(*ops[next[r]].def)) {
        all.ops.push_back(std::move(ops[next[r]++]));
      }
      if (next[r] == ops.size()) continue;
      const OpHandle& op = ops[next[r]++];
      if (!spanning)
        spanning = {op.def, op.attrs.With({{"devices", devices}}), {}, {}, {}, op.origins};
      spanning->inputs.push_back(op.inputs[0]);
      spanning->outputs.push_back(op.outputs[0]);
    }
    if (!spanning) return;
    all.ops.push_back(*std::move(spanning));
  }
}

absl::StatusOr<Graph> Merge(std::vector<ReplicaGraph> replicas, const Team& team) {
  Graph all = replicas[0].graph;
  all.ops.clear();
  for (size_t r = 1; r < replicas.size(); ++r) Adopt(all, replicas[r].graph);
  Interleave(all, absl::MakeSpan(replicas), team);
  GraphWriter writer(all);
  for (size_t i = 0; i < all.outputs.size(); ++i) {
    const int axis = replicas[0].output_axes[i];
    if (axis == kNoAxis) continue;
    Values parts;
    for (const ReplicaGraph& replica : replicas) parts.push_back(replica.graph.outputs[i]);
    all.outputs[i] = writer.Op("Concat", parts, {{"axis", axis}});
  }
  RETURN_IF_ERROR(writer.status());
  RETURN_IF_ERROR(Fold(all));
  return all;
}

}  // namespace

absl::StatusOr<Graph> Replicate(const Graph& step, absl::Span<const Tensor> inputs,
                                const Team& team, absl::Span<const int64_t> rank_shares, bool fuse,
                                absl::FunctionRef<bool(const OpContext&)> has_kernel) {
  const int locals = static_cast<int>(team.places.size());
  ASSIGN_OR_RETURN(const Batch batch, Batch::Of(step.declared, inputs, team.sample_axes, locals));
  std::vector<int64_t> shares(rank_shares.begin(), rank_shares.end());
  if (team.ranks == 1) shares = batch.Split(locals);
  if (shares.empty()) shares.assign(team.ranks, batch.samples);
  const int lead_index = static_cast<int>(std::ranges::max_element(shares) - shares.begin());
  const int64_t most = shares[lead_index];
  if (most == 0) return Invalid("a step that replicas share needs a sample");
  ASSIGN_OR_RETURN(
      const Survey survey,
      Survey::Of(step, inputs, batch, std::reduce(shares.begin(), shares.end()), most));

  // Up to where the gradients exist, and so their sizes and their order.
  const auto differentiated = [&](int index) -> absl::StatusOr<ReplicaGraph> {
    ASSIGN_OR_RETURN(ReplicaGraph replica, Distribute(step, {team, batch, survey, shares}, index));
    const int64_t samples = team.ranks > 1 ? shares[index] : batch.samples;
    ASSIGN_OR_RETURN(replica.graph,
                     AssignReplicaTypes(std::move(replica.graph), batch.Resized(inputs, samples)),
                     Within(absl::StrCat("with a share of ", shares[index], " samples"), _));
    for (const Pass& pass : LoweringPasses(fuse, has_kernel)) {
      RETURN_IF_ERROR(pass.run(replica.graph));
      if (pass.name == "Differentiate") break;
    }
    return replica;
  };
  ASSIGN_OR_RETURN(const ReplicaGraph lead, differentiated(lead_index));
  Graph trimmed = lead.graph;
  RETURN_IF_ERROR(TrimCargo(trimmed, lead.graph, lead_index));
  const Buckets buckets = ChooseBuckets(trimmed);

  std::vector<ReplicaGraph> replicas;
  for (int index = team.rank; index < team.rank + locals; ++index) {
    ASSIGN_OR_RETURN(replicas.emplace_back(), index == lead_index ? lead : differentiated(index));
    RETURN_IF_ERROR(TrimCargo(replicas.back().graph, lead.graph, index));
    RETURN_IF_ERROR(FillBuckets(replicas.back().graph, buckets, team.places[index - team.rank]));
  }
  if (locals == 1) return std::move(replicas[0].graph);
  return Merge(std::move(replicas), team);
}

}  // namespace plait
