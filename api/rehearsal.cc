#include "api/rehearsal.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "executor/nan_search.h"

namespace plait {

Rehearsal Rehearsal::Of(const Routine& routine, absl::Span<const Tensor> inputs,
                        const Interrupt& interrupt, bool watch_for_nans,
                        const decltype(Routine::Hooks::on_plan)& on_plan) {
  Rehearsal rehearsal = {.inputs = {inputs.begin(), inputs.end()}};
  std::set<const PlanCache*> seen;
  std::set<std::pair<const PlanCache*, bool>> suspected;
  std::optional<PlanUse> latest;
  Routine::Hooks hooks = {.commits = false};
  hooks.on_plan = [&](const PlanCache& segment, const auto& executor, auto operands, auto millis) {
    on_plan(segment, executor, operands, millis);
    latest = {&segment, executor, {operands.begin(), operands.end()}};
    if (seen.insert(&segment).second) rehearsal.plans.push_back(*latest);
  };
  hooks.on_planned_results = [&](absl::Span<const Tensor> results) {
    if (!watch_for_nans || std::ranges::none_of(results, HasNan)) return;
    const bool got_one = std::ranges::any_of(latest->inputs, HasNan);
    if (suspected.emplace(latest->segment, got_one).second) rehearsal.suspects.push_back(*latest);
  };

  const absl::StatusOr<std::vector<Tensor>> results =
      routine.Run(rehearsal.inputs, interrupt, hooks);
  if (!results.ok()) {
    rehearsal.result_types = results.status();
    if (watch_for_nans && latest) rehearsal.suspects.push_back(*std::move(latest));
    return rehearsal;
  }
  for (const Tensor& result : *results) rehearsal.result_types->push_back(result.type());
  rehearsal.results_have_no_nan = watch_for_nans && std::ranges::none_of(*results, HasNan);
  return rehearsal;
}

}  // namespace plait
