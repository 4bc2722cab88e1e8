// Fixes where each temporary lies in the arena of its home. Two share bytes only if every use of
// one happens before the birth of the other, in the schedule's partial order.

#ifndef PLAIT_EXECUTOR_ARENA_LAYOUT_H_
#define PLAIT_EXECUTOR_ARENA_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "executor/plan.h"
#include "executor/schedule.h"
#include "executor/storage.h"
#include "graph/graph.h"

namespace plait {

struct ArenaLayout {
  int64_t bytes() const;

  std::vector<PlanBuffer> arenas;  // The host's first.
  std::vector<Location> roots;     // By value; meaningful for roots in an arena.
  std::vector<Location> scratch;   // By op.
  int64_t live_bytes = 0;
};

// `steps` and the schedule's jobs are the graph's ops before the commit, in order. Offsets are
// multiples of kBufferAlignment.
ArenaLayout LayOutArenas(const Graph& graph, const Storage& storage, absl::Span<const Step> steps,
                         const Schedule& schedule);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_ARENA_LAYOUT_H_
