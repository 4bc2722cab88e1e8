// The bound on a graph's ops. A small file can ask for very many, through functions that are
// inlined, shorthands and recurrences that are unrolled.

#ifndef PLAIT_GRAPH_GRAPH_SIZE_H_
#define PLAIT_GRAPH_GRAPH_SIZE_H_

#include <cstdint>

#include "absl/status/status.h"

namespace plait {

inline constexpr int64_t kMostOps = 1 << 22;

// A graph that grows is checked this often.
inline constexpr int64_t kOpsBetweenSizeChecks = 4096;

// Fails past the limit, or if the host has no room to compile so many ops.
absl::Status CheckGraphSize(int64_t ops);

}  // namespace plait

#endif  // PLAIT_GRAPH_GRAPH_SIZE_H_
