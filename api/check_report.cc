#include "api/check_report.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "executor/check.h"
#include "executor/nan_search.h"

namespace plait {
namespace {

// The first few of the user's ops, since a chain of convolutions has dozens.
std::string BriefOrigins(const Graph& graph, const Origins& origins) {
  constexpr size_t kMostNamed = 3;
  if (origins.size() <= kMostNamed) return graph.Describe(origins);
  return absl::StrCat(graph.Describe({origins.begin(), origins.begin() + kMostNamed}), " and ",
                      origins.size() - kMostNamed, " more");
}

absl::Status CompareKernels(const PlanUse& plan, CheckReport& report, bool& saw_nan) {
  ASSIGN_OR_RETURN(std::vector<KernelError> errors,
                   CheckKernels(*plan.executor, plan.inputs, &saw_nan));
  std::ranges::sort(errors, {}, &KernelError::op);
  report.kernels += std::ssize(errors);
  const Graph& graph = plan.executor->graph();
  for (const auto& [index, error, tolerance] : errors) {
    report.worst_error = std::max(report.worst_error, error);
    if (error <= tolerance) continue;
    const OpHandle& op = graph.ops[index];
    report.failures.push_back(absl::StrCat(BriefOrigins(graph, op.origins), ": ", op.def->name,
                                           " is off by ", error, ", where ", tolerance,
                                           " is allowed"));
  }
  return absl::OkStatus();
}

// Without fusion it can name one op. But that takes more memory, and may round a NaN away.
absl::StatusOr<std::optional<NanSource>> TraceNan(const PlanUse& plan) {
  if (const auto unfused = plan.segment->Unfused(plan.inputs); unfused.ok()) {
    std::optional<NanSource> source = FindNan(**unfused, plan.inputs).value_or(std::nullopt);
    if (source) return source;
  }
  return FindNan(*plan.executor, plan.inputs);
}

// NaNs are not followed from one segment to the next, so each that makes some is named. Those that
// came in are only told of if none does.
absl::StatusOr<std::vector<NanSource>> SourcesIn(absl::Span<const PlanUse* const> suspects) {
  constexpr size_t kMostNamed = 5;
  std::vector<NanSource> made, given;
  for (const PlanUse* suspect : suspects) {
    ASSIGN_OR_RETURN(const std::optional<NanSource> source, TraceNan(*suspect));
    if (!source || std::ranges::count(made, source->description, &NanSource::description)) continue;
    (source->is_an_op ? made : given).push_back(*source);
    if (made.size() == kMostNamed) break;
  }
  if (made.empty() && !given.empty()) made.push_back(given.front());
  return made;
}

}  // namespace

absl::StatusOr<CheckReport> CheckOf(const Rehearsal& rehearsal) {
  CheckReport report;
  absl::Status outcome = rehearsal.result_types.status();
  std::vector<const PlanUse*> suspects;
  for (const PlanUse& suspect : rehearsal.suspects) suspects.push_back(&suspect);
  for (const PlanUse& plan : rehearsal.plans) {
    if (!outcome.ok()) break;
    bool saw_nan = false;
    outcome = CompareKernels(plan, report, saw_nan);
    const bool listed = std::ranges::count(rehearsal.suspects, plan.segment, &PlanUse::segment) > 0;
    if ((saw_nan || !outcome.ok()) && !listed) suspects.push_back(&plan);
  }
  const absl::StatusOr<std::vector<NanSource>> sources = SourcesIn(suspects);
  if (!outcome.ok()) {
    std::string message(outcome.message());
    for (const NanSource& source : sources.value_or(std::vector<NanSource>())) {
      if (source.reaches_output || source.reaches_state) message += "\n" + source.description;
    }
    return absl::Status(outcome.code(), message);
  }
  RETURN_IF_ERROR(sources.status());
  for (const NanSource& source : *sources) {
    const bool spreads =
        source.reaches_state || (source.reaches_output && !rehearsal.results_have_no_nan);
    absl::StrAppend(&report.nan, report.nan.empty() ? "" : "\n", source.description,
                    spreads ? "" : "\n  no result holds that NaN");
    report.nan_is_a_fault |= spreads && source.is_an_op;
  }
  return report;
}

void CheckReport::ExcuseNan() {
  if (std::exchange(nan_is_a_fault, false)) nan += "\n  the made-up inputs may be to blame";
}

std::string CheckReport::ToString() const {
  std::vector<std::string> lines;
  if (failures.empty()) {
    lines.push_back(
        absl::StrCat("the plan is verified, and its kernels match the reference (compared ",
                     kernels, ", worst error ", worst_error, ")"));
  } else {
    constexpr size_t kMostListed = 10;
    lines.push_back(absl::StrCat(failures.size(), " of ", kernels,
                                 " kernels depart from the reference, beginning with:"));
    for (const std::string& failure : absl::MakeSpan(failures).subspan(0, kMostListed)) {
      lines.push_back("  " + failure);
    }
  }
  if (!nan.empty()) lines.insert(nan_is_a_fault ? lines.begin() : lines.end(), nan);
  return absl::StrCat(ok() ? "ok: " : "", absl::StrJoin(lines, "\n"));
}

}  // namespace plait
