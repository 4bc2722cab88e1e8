#ifndef PLAIT_GRAPH_PASSES_INTEGER_EPILOGUES_H_
#define PLAIT_GRAPH_PASSES_INTEGER_EPILOGUES_H_

#include "absl/status/status.h"
#include "graph/graph.h"

namespace plait {

// Moves the cast, scale, bias and quantization that follow a "plait.IntegerMatMul" into it, and
// transposes its operands before they are quantized. It changes no bit.
absl::Status FuseIntegerEpilogues(Graph& graph);

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_INTEGER_EPILOGUES_H_
