// Cuts a graph where a plan must end: around the ops that run between plans, and before an op whose
// shape depends on elements that have yet to be computed.

#ifndef PLAIT_GRAPH_SEGMENTS_H_
#define PLAIT_GRAPH_SEGMENTS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace plait {

// A segment, which can be planned once the types of its inputs and the elements of those that give
// shapes are known, or else a single op to run on the host. Its operands are values of the whole
// graph: inputs, constants and computed values, but never state.
struct Part {
  std::optional<Graph> segment;
  int op = -1;  // Its index in the whole graph.
  Values inputs;
  Values outputs;
};

// Whether one plan can run all of an entry's `graph`.
bool IsOneSegment(const Graph& graph);

// The parts of an untyped graph, in an order that they can run in, with as few segments as there
// can be. Only the last part commits. `graph` gains the ops that copy state for the others.
//
// Fails if a gradient would have to pass from one segment to another.
absl::StatusOr<std::vector<Part>> Partition(Graph& graph);

}  // namespace plait

#endif  // PLAIT_GRAPH_SEGMENTS_H_
