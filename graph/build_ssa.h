// Turns one block of a program into an SSA graph with the same meaning.

#ifndef PLAIT_GRAPH_BUILD_SSA_H_
#define PLAIT_GRAPH_BUILD_SSA_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/custom_defs.h"
#include "graph/graph.h"

namespace plait {

// The state variable that random ops draw from, which follows the program's own: the seed, and the
// number of runs that have drawn. Being state, it moves on only when a run commits. It lives on the
// host.
StateVariable GeneratorState(uint64_t seed);

// The graph is untyped, but for the mark on each sparse input, and its ops have the meaning of the
// newest opset. Its outputs are the last versions of the variables in `fetch`. An op that names no
// device is put on `place`, where the program's state lives.
//
// Control flow gets what its blocks capture as further inputs, which its attribute "captures"
// names. If they draw random numbers it also gets the generator, last, and an attribute "key".
//
// `program` has passed `ValidateProgram` with `custom`, and holds `block`.
absl::StatusOr<Graph> BuildSsa(std::shared_ptr<const Program> program, const Block& block,
                               absl::Span<const std::string> fetch, Place place = {},
                               const CustomDefs& custom = {});

// Builds the graphs of the blocks of `op`, which is control flow in `outer`. Captured constants and
// state move from `op` into those. What else it captures, they take as inputs after their own.
absl::StatusOr<std::vector<Graph>> DetachBlocks(const Graph& outer, OpHandle& op,
                                                const CustomDefs& custom);

}  // namespace plait

#endif  // PLAIT_GRAPH_BUILD_SSA_H_
