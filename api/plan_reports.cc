#include "api/plan_reports.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "device/error.h"
#include "executor/check.h"
#include "graph/dump.h"
#include "report/plan_text.h"

namespace plait {

PlanStats StatsOf(const Executor& executor) {
  const Plan& plan = executor.plan();
  const auto works = [](const Step& step) { return step.kernel != nullptr; };
  return {.ops = std::ssize(plan.steps),
          .kernels = std::ranges::count_if(plan.steps, works),
          .strands = std::ssize(plan.strands),
          .streams = std::ssize(plan.streams),
          .events = plan.waits(),
          .arena_bytes = plan.arena_bytes(),
          .live_bytes = plan.live_bytes};
}

PlanStats StatsOf(PlanUses plans) {
  PlanStats all;
  for (const PlanUse& plan : plans) {
    const PlanStats one = StatsOf(*plan.executor);
    for (auto count :
         {&PlanStats::ops, &PlanStats::kernels, &PlanStats::strands, &PlanStats::events}) {
      all.*count += one.*count;
    }
    for (auto peak : {&PlanStats::streams, &PlanStats::arena_bytes, &PlanStats::live_bytes}) {
      all.*peak = std::max(all.*peak, one.*peak);
    }
  }
  return all;
}

std::string ExplanationOf(PlanUses plans) {
  std::string text;
  for (size_t i = 0; i < plans.size(); ++i) {
    const Graph& graph = plans[i].executor->graph();
    if (plans.size() > 1) {
      absl::StrAppend(&text, i > 0 ? "\n" : "", "segment ", i + 1, " of ", plans.size(),
                      ", in block ", graph.block - graph.program->blocks.data(), "\n");
    }
    absl::StrAppend(&text, Dump(graph, /*origins=*/true), "\n",
                    PlanText(graph, plans[i].executor->plan()));
  }
  return text;
}

absl::StatusOr<CheckReport> CheckOf(PlanUses plans) {
  CheckReport report;
  for (const auto& [executor, inputs] : plans) {
    ASSIGN_OR_RETURN(const std::vector<KernelError> errors, CheckKernels(*executor, inputs));
    report.kernels += std::ssize(errors);
    for (const auto& [index, error, tolerance] : errors) {
      report.worst_error = std::max(report.worst_error, error);
      if (error <= tolerance) continue;
      const OpHandle& op = executor->graph().ops[index];
      report.failures.push_back(absl::StrFormat("%s: %s is off by %.3g, where %.3g is allowed",
                                                executor->graph().Describe(op.origins),
                                                op.def->name, error, tolerance));
    }
  }
  return report;
}

std::string FallbacksOf(const Executor& executor, Place device) {
  const Graph& graph = executor.graph();
  const auto meant_for_a_device = [&](int origin) {
    const std::string& named = graph.block->ops[origin].device;
    return !(named.empty() ? device : Place::Parse(named).value_or(device)).is_host();
  };
  std::map<std::string_view, std::vector<const OpHandle*>> by_type;
  for (const Step& step : executor.plan().steps) {
    const OpHandle& op = graph.ops[step.op];
    if (step.kernel && !step.copies && op.place.is_host() && !op.def->custom_kernel &&
        std::ranges::any_of(op.origins, meant_for_a_device)) {
      by_type[op.def->name].push_back(&op);
    }
  }
  std::string text;
  for (const auto& [type, ops] : by_type) {
    absl::StrAppend(&text, text.empty() ? "" : "; ", type, ", for ",
                    graph.Describe(ops[0]->origins));
    if (ops.size() > 1) absl::StrAppend(&text, " and ", ops.size() - 1, " more");
  }
  return text;
}

}  // namespace plait
