// The last part of stage 2: from a typed graph to its plan.

#ifndef PLAIT_EXECUTOR_PLANNER_H_
#define PLAIT_EXECUTOR_PLANNER_H_

#include "absl/status/statusor.h"
#include "device/cpu/thread_pool.h"
#include "executor/cost_model.h"
#include "executor/devices.h"
#include "executor/plan.h"
#include "graph/graph.h"

namespace plait {

struct PlanOptions {
  int threads = 1;
  int streams = 1;  // The most on each device.
  bool fuse = true;
};

// Lowers `graph` and places its values, then settles storage, kernels, schedule and arenas.
// `devices` has every place that the graph names, and must outlive the plan. `pool` helps to pack
// weights.
absl::StatusOr<Plan> MakePlan(Graph& graph, const Devices& devices, const PlanOptions& options,
                              const CostModel& costs, ThreadPool& pool);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PLANNER_H_
