// Small things that the passes over collective ops share.

#ifndef PLAIT_GRAPH_REPLICAS_COLLECTIVES_H_
#define PLAIT_GRAPH_REPLICAS_COLLECTIVES_H_

#include <algorithm>
#include <vector>

#include "graph/graph.h"

namespace plait {

inline bool IsCollective(const OpDef& def) {
  return def.has_effect && (def.name == "plait.AllReduce" || def.name == "plait.ReduceScatter" ||
                            def.name == "plait.AllGather");
}

// The index of each, in order.
inline std::vector<int> CollectivesOf(const Graph& graph) {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(graph.ops); ++i) {
    if (IsCollective(*graph.ops[i].def)) indices.push_back(i);
  }
  return indices;
}

// The elements of `x` from `begin` to `end` along `axis`.
inline Value Section(OpBuilder& b, Value x, int64_t begin, int64_t end, int axis = 0) {
  return b.Op("Slice", {x, b.IntList({begin}), b.IntList({end}), b.IntList({axis})});
}

// The vector `x`, followed by `count` zeros.
inline Value Lengthened(OpBuilder& b, Value x, int64_t count) {
  return count == 0 ? x : b.Op("Pad", {x, b.IntList({0, count})});
}

// Shard `index` of `replicas`, of a value that has so many `elements`.
inline Value ShardOf(OpBuilder& b, Value x, int64_t elements, int64_t index, int64_t replicas) {
  const int64_t length = DivideUp(elements, replicas);
  const int64_t begin = std::min(index * length, elements);
  const int64_t end = std::min(begin + length, elements);
  return Lengthened(b, Section(b, b.Reshape(x, {elements}), begin, end), length - (end - begin));
}

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_COLLECTIVES_H_
