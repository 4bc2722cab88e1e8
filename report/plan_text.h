// A plan as text: its strands, and for each step its kernel and where its results lie.

#ifndef PLAIT_REPORT_PLAN_TEXT_H_
#define PLAIT_REPORT_PLAN_TEXT_H_

#include <string>

#include "executor/plan.h"
#include "graph/graph.h"

namespace plait {

// Values have the names that `Dump(graph)` gives them.
std::string PlanText(const Graph& graph, const Plan& plan);

}  // namespace plait

#endif  // PLAIT_REPORT_PLAN_TEXT_H_
