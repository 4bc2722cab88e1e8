// What a function can tell of its plans.

#ifndef PLAIT_API_PLAN_REPORTS_H_
#define PLAIT_API_PLAN_REPORTS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "api/rehearsal.h"
#include "api/session.h"
#include "executor/timeline.h"
#include "report/inspection.h"

namespace plait {

using PlanUses = absl::Span<const PlanUse>;

// As the methods of `Function` with like names.
PlanStats StatsOf(const Executor& executor);
PlanStats StatsOf(PlanUses plans);
std::string ExplanationOf(PlanUses plans);
// It has no title. `run` makes one run of the function, and `output_names` are as `ViewOf` has
// them.
absl::StatusOr<Inspection> InspectionOf(PlanUses plans, absl::Span<const std::string> output_names,
                                        const InspectOptions& options,
                                        absl::FunctionRef<absl::Status(Recorder&)> run);

// `Tanh, for op "squash" (Tanh) and 2 more`, for each type of op that was meant for a device and
// runs on the host. It is empty if there is none. `device` is that of the session.
std::string FallbacksOf(const Executor& executor, Place device);

}  // namespace plait

#endif  // PLAIT_API_PLAN_REPORTS_H_
