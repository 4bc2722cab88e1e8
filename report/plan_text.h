// A plan as text: its strands, and for each step its kernel and where its results lie.

#ifndef PLAIT_REPORT_PLAN_TEXT_H_
#define PLAIT_REPORT_PLAN_TEXT_H_

#include <string>

#include "executor/plan.h"
#include "graph/graph.h"

namespace plait {

// Values have the names that `Dump(graph)` gives them.
std::string PlanText(const Graph& graph, const Plan& plan);

// Its parts: "cuda:0 arena", "arena[64:128]", "highway x2", and "stream 1 of cuda:0".
std::string BufferText(const PlanBuffer& buffer);
std::string LocationText(const Plan& plan, const Location& location);
std::string KernelText(const Kernel& kernel);
std::string StreamText(const Plan& plan, int stream);

}  // namespace plait

#endif  // PLAIT_REPORT_PLAN_TEXT_H_
