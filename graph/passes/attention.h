// The pass that finds attention. Unlike those in passes.h, it fires only where a device gains by
// it.

#ifndef PLAIT_GRAPH_PASSES_ATTENTION_H_
#define PLAIT_GRAPH_PASSES_ATTENTION_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/graph.h"

namespace plait {

// Turns the products, scaling, mask and softmax that exporters spell out, with the transpositions
// of the heads around them, into a "plait.Attention" wherever `has_kernel` accepts that op. It
// needs types.
absl::Status RecognizeAttention(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel);

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_ATTENTION_H_
