// Carries out the collectives between the devices of one process.

#ifndef PLAIT_GRAPH_REPLICAS_EXCHANGE_H_
#define PLAIT_GRAPH_REPLICAS_EXCHANGE_H_

#include "graph/graph.h"

namespace plait {

// Replaces each collective that spans devices. Each device adds up one section of the operands, and
// all then take the sections of the others, so their sums have the same bits. Placement adds the
// copies, and each device sends and receives as little as it can. The graph has been lowered.
absl::Status ExpandExchanges(Graph& graph);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_EXCHANGE_H_
