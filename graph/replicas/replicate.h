// Makes the graph of a step that a team takes together. It takes the place of `AssignTypes`.

#ifndef PLAIT_GRAPH_REPLICAS_REPLICATE_H_
#define PLAIT_GRAPH_REPLICAS_REPLICATE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"
#include "graph/replicas/team.h"

namespace plait {

// `step` has been through stage 1, and the result is ready for `Lower` with the same `fuse`.
//
// With other ranks, `inputs` are this rank's, and `rank_shares` says how many samples each
// rank has, or is empty if all have as many. Otherwise they are the whole batch, and the result has
// a copy of each op for each device, and collectives that span them.
absl::StatusOr<Graph> Replicate(const Graph& step, absl::Span<const Tensor> inputs,
                                const Team& team, absl::Span<const int64_t> rank_shares, bool fuse,
                                absl::FunctionRef<bool(const OpContext&)> has_kernel);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_REPLICATE_H_
