// What a function can tell of its plans.

#ifndef PLAIT_API_PLAN_REPORTS_H_
#define PLAIT_API_PLAN_REPORTS_H_

#include <memory>
#include <string>
#include <vector>

#include "api/session.h"
#include "executor/executor.h"

namespace plait {

struct PlanUse {
  std::shared_ptr<const Executor> executor;
  std::vector<Tensor> inputs;
};

// For a dynamic function, the first of each segment that a run reached. They share their arenas.
using PlanUses = absl::Span<const PlanUse>;

// As the methods of `Function` with like names.
PlanStats StatsOf(const Executor& executor);
PlanStats StatsOf(PlanUses plans);
std::string ExplanationOf(PlanUses plans);
absl::StatusOr<CheckReport> CheckOf(PlanUses plans);

// `Tanh, for op "squash" (Tanh) and 2 more`, for each type of op that was meant for a device and
// runs on the host. It is empty if there is none. `device` is that of the session.
std::string FallbacksOf(const Executor& executor, Place device);

}  // namespace plait

#endif  // PLAIT_API_PLAN_REPORTS_H_
