// Cuts down what the collectives of a replica carry.

#ifndef PLAIT_GRAPH_REPLICAS_CARGO_H_
#define PLAIT_GRAPH_REPLICAS_CARGO_H_

#include "graph/graph.h"

namespace plait {

// Leaves zeros behind: the gradient of a table travels as its rows, and a padded one without its
// padding. An idle replica computes nothing to send. Every operand becomes i64, f32 or f64.
//
// The graphs are typed and differentiated. All replicas must choose alike, so they go by `lead`,
// the graph of one with the largest share, before this pass.
absl::Status TrimCargo(Graph& graph, const Graph& lead, int replica);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_CARGO_H_
