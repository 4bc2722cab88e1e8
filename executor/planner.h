// Makes a plan for a graph: storage, kernels, schedule and arena.

#ifndef PLAIT_EXECUTOR_PLANNER_H_
#define PLAIT_EXECUTOR_PLANNER_H_

#include "absl/status/statusor.h"
#include "executor/cost_model.h"
#include "executor/plan.h"
#include "graph/graph.h"
#include "ops/cpu/kernels.h"

namespace plait {

// `graph` has been lowered for `kernels`, which must outlive the plan. Copies may be added to it.
absl::StatusOr<Plan> MakePlan(Graph& graph, const cpu::Kernels& kernels, const CostModel& costs);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PLANNER_H_
