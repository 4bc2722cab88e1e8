// Settles where each op runs and where each value lives, and adds the copies between.

#ifndef PLAIT_GRAPH_PLACEMENT_H_
#define PLAIT_GRAPH_PLACEMENT_H_

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace plait {

// `graph` has been lowered. An op that its device has no kernel for moves to the host. Afterwards
// each op can reach its inputs, each output is in host memory, and each committed value is with its
// state.
//
// A value is copied once to each place that needs it, by "plait.Copy" ops that directly follow its
// producer, so that they can overlap with later work. Copies between the host and a device go
// through that device's pinned memory, and those between devices go through the host unless they
// are peers. A constant is not copied: it gets a twin that lives on the device.
void PlaceValues(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel,
                 absl::FunctionRef<bool(Place, Place)> are_peers);

}  // namespace plait

#endif  // PLAIT_GRAPH_PLACEMENT_H_
