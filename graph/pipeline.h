// The two stages of compiling a graph: which passes run, and in what order.

#ifndef PLAIT_GRAPH_PIPELINE_H_
#define PLAIT_GRAPH_PIPELINE_H_

#include <functional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/graph.h"
#include "tensor/tensor.h"

namespace plait {

// Stage 1, once for each entry: all that needs no shapes, and so all the work on weights.
absl::Status Simplify(Graph& graph);

// The inputs on whose elements some shape depends. A typed graph holds for those elements only.
std::vector<int> ShapeGivingInputs(const Graph& graph);

// Stage 2, once for each set of input types, given dense inputs. `AssignTypes` begins it: inputs
// are held to their declarations, every value gets its type, and shape arithmetic is folded.
absl::StatusOr<Graph> AssignTypes(Graph graph, absl::Span<const Tensor> inputs);

// The rest of stage 2. With `fuse` it rewrites the graph for the tuned kernels. Either way no
// composite op is left that `has_kernel` refuses.
absl::Status Lower(Graph& graph, bool fuse, absl::FunctionRef<bool(const OpContext&)> has_kernel);

struct Pass {
  std::string_view name;
  std::function<absl::Status(Graph&)> run;
};

// What `Simplify` and `Lower` run, in order. `has_kernel` must outlive the list.
std::vector<Pass> SimplifyingPasses();
std::vector<Pass> LoweringPasses(bool fuse, absl::FunctionRef<bool(const OpContext&)> has_kernel);

}  // namespace plait

#endif  // PLAIT_GRAPH_PIPELINE_H_
