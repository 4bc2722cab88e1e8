// Copies out of a plan and its graph all that a drawing of them needs.

#ifndef PLAIT_REPORT_PLAN_VIEW_H_
#define PLAIT_REPORT_PLAN_VIEW_H_

#include <string>

#include "absl/types/span.h"
#include "executor/plan.h"
#include "graph/graph.h"
#include "report/inspection.h"
#include "report/profiler.h"

namespace plait {

// `output_names` are those of the plan's outputs, or empty to go by the values' own. `profiler` is
// null, or has kept the plan's timelines.
PlanView ViewOf(const Graph& graph, const Plan& plan, absl::Span<const std::string> output_names,
                const Profiler* profiler);

}  // namespace plait

#endif  // PLAIT_REPORT_PLAN_VIEW_H_
