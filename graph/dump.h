// A graph as text, one op to a line:
//
//   input x: f32[3,4]
//   t: f32[3,2] = plait.MatMul(x, w) then Relu(Add($, b))
//   t@1: f32[2] = ReduceSum(t, [0]) {keepdims=0}
//   commit total = t@1
//   return t@1
//
// `t@1` is the second version of `t`, `%0` a value with no name, `^0` a dummy, `_` an input that is
// left out, and `$` the product that an epilogue works on. A name that could be misread is quoted.
// Small constants are written out, and attributes at their defaults are not.

#ifndef PLAIT_GRAPH_DUMP_H_
#define PLAIT_GRAPH_DUMP_H_

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plait {

// With `origins`, a comment on each op names the user's ops that it came from.
std::string Dump(const Graph& graph, bool origins = false);

// What the dump calls each value.
std::vector<std::string> Labels(const Graph& graph);

// What the dump has after the "=" of an op, up to its waits.
std::string CallText(const Graph& graph, const OpHandle& op, absl::Span<const std::string> labels);

// What the dump calls the state variable of a commit.
std::string StateLabel(const Graph& graph, const Commit& commit);

}  // namespace plait

#endif  // PLAIT_GRAPH_DUMP_H_
