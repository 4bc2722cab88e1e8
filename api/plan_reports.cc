#include "api/plan_reports.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/error.h"
#include "graph/dump.h"
#include "report/plan_text.h"
#include "report/plan_view.h"
#include "report/profiler.h"

namespace plait {
namespace {

std::string SegmentName(PlanUses plans, size_t i) {
  const Graph& graph = plans[i].executor->graph();
  return absl::StrCat("segment ", i + 1, " of ", plans.size(), ", in block ",
                      graph.block - graph.program->blocks.data());
}

absl::StatusOr<Profiler> ProfileOf(PlanUses plans, int runs,
                                   absl::FunctionRef<absl::Status(Recorder&)> run) {
  constexpr int kMostDefaultRuns = 200;
  constexpr std::chrono::milliseconds kDefaultTime{500};
  Profiler warm_up({});
  warm_up.BeginRun();
  RETURN_IF_ERROR(run(warm_up));

  std::vector<const Plan*> shown;
  for (const PlanUse& plan : plans) shown.push_back(&plan.executor->plan());
  Profiler profiler(shown);
  const auto end = Timeline::Clock::now() + kDefaultTime;
  do {
    profiler.BeginRun();
    RETURN_IF_ERROR(run(profiler));
  } while (runs > 0 ? profiler.runs() < runs
                    : profiler.runs() < kMostDefaultRuns && Timeline::Clock::now() < end);
  return profiler;
}

}  // namespace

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
    if (plans.size() > 1) absl::StrAppend(&text, i > 0 ? "\n" : "", SegmentName(plans, i), "\n");
    absl::StrAppend(&text, Dump(graph, /*origins=*/true), "\n",
                    PlanText(graph, plans[i].executor->plan()));
  }
  return text;
}

absl::StatusOr<Inspection> InspectionOf(PlanUses plans, absl::Span<const std::string> output_names,
                                        const InspectOptions& options,
                                        absl::FunctionRef<absl::Status(Recorder&)> run) {
  Inspection inspection = {.text = ExplanationOf(plans)};
  std::optional<Profiler> profiler;
  if (options.timed) {
    ASSIGN_OR_RETURN(profiler, ProfileOf(plans, options.runs, run));
    inspection.runs = profiler->runs();
    inspection.times = profiler->Times();
  }
  for (size_t i = 0; i < plans.size(); ++i) {
    const Executor& executor = *plans[i].executor;
    inspection.plans.push_back(
        ViewOf(executor.graph(), executor.plan(), output_names, profiler ? &*profiler : nullptr));
    inspection.plans.back().name = SegmentName(plans, i);
  }
  return inspection;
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
