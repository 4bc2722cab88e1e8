// What a function can tell of one of its plans.

#ifndef PLAIT_API_PLAN_REPORTS_H_
#define PLAIT_API_PLAN_REPORTS_H_

#include <string>

#include "api/session.h"
#include "executor/executor.h"

namespace plait {

// As the methods of `Function` with like names.
PlanStats StatsOf(const Executor& executor);
std::string ExplanationOf(const Executor& executor);
absl::StatusOr<CheckReport> CheckOf(const Executor& executor, absl::Span<const Tensor> inputs);

// `Tanh, for op "squash" (Tanh) and 2 more`, for each type of op that was meant for a device and
// runs on the host. It is empty if there is none. `device` is that of the session.
std::string FallbacksOf(const Executor& executor, Place device);

}  // namespace plait

#endif  // PLAIT_API_PLAN_REPORTS_H_
