// Fixes the order of a replica's collectives, and merges small ones into buckets.

#ifndef PLAIT_GRAPH_REPLICAS_BUCKETS_H_
#define PLAIT_GRAPH_REPLICAS_BUCKETS_H_

#include <vector>

#include "graph/graph.h"

namespace plait {

// Which collectives go together, by their positions among those of a graph, and in what order.
using Buckets = std::vector<std::vector<int>>;

// A bucket's members are of one kind, and none depends on another. Buckets come in the order that
// they are ready in, so gradients leave while the backward pass is still making others.
Buckets ChooseBuckets(const Graph& lead);

// Makes each bucket one collective on a vector, on `place`. It comes right after the ops that it
// needs, and an op that no collective needs comes after them all. So nothing waits while there is
// other work.
absl::Status FillBuckets(Graph& graph, const Buckets& buckets, Place place);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_BUCKETS_H_
