// Writes one replica's part of a step, so that together the replicas compute what one device would
// for the whole batch.
//
// Each value is a distributed tensor. It is the same on all replicas; or each has some samples of
// it, a shard of its elements, or a term of a sum that is yet to be taken. An op that needs it in
// another form is preceded by a collective.

#ifndef PLAIT_GRAPH_REPLICAS_DISTRIBUTE_H_
#define PLAIT_GRAPH_REPLICAS_DISTRIBUTE_H_

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "graph/replicas/survey.h"
#include "graph/replicas/team.h"

namespace plait {

struct Sharing {
  const Team& team;
  const Batch& batch;
  const Survey& survey;
  absl::Span<const int64_t> shares;  // How many samples each replica has. Some replica has one.
};

struct ReplicaGraph {
  Graph graph;
  // By output: the axis along which it has this replica's samples, or else it is the same on all.
  std::vector<int> output_axes;
};

// `step` and the result are untyped. The result takes its share of the inputs if there are other
// ranks, and otherwise the whole batch.
absl::StatusOr<ReplicaGraph> Distribute(const Graph& step, const Sharing& sharing, int replica);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_DISTRIBUTE_H_
