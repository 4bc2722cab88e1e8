#include "tools/measurement.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "device/error.h"
#include "nlohmann/json.hpp"
#include "report/inspection_json.h"
#include "report/json_text.h"
#include "report/profile_text.h"
#include "tools/stopwatch.h"

namespace plait {
namespace {

constexpr double kWarmUpMs = 100;
constexpr double kDefaultMs = 1000;
constexpr int64_t kFewestDefaultRuns = 10;

double Median(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

// The least time that 99% of the runs do not exceed.
double P99(const std::vector<double>& sorted) { return sorted[(sorted.size() * 99 - 1) / 100]; }

std::string FormatTime(double ms) { return TimeText(ms * 1e6); }

}  // namespace

absl::StatusOr<std::vector<double>> TimeRuns(int64_t steps, absl::FunctionRef<absl::Status()> run) {
  for (const Stopwatch warm_up; warm_up.ms() < kWarmUpMs;) RETURN_IF_ERROR(run());
  std::vector<double> times;
  const Stopwatch total;
  while (steps > 0 ? std::ssize(times) < steps
                   : std::ssize(times) < kFewestDefaultRuns || total.ms() < kDefaultMs) {
    const Stopwatch one;
    RETURN_IF_ERROR(run());
    times.push_back(one.ms());
  }
  std::ranges::sort(times);
  return times;
}

std::string Measurement::ToText() const {
  return absl::StrFormat(
      "median     %s  (min %s, p99 %s; runs %d, threads %d)\n"
      "load       %s  (planning %s)\n"
      "first run  %s\n"
      "plan       ops %d, kernels %d, strands %d\n"
      "arena      %d bytes  (%d live at most)%s",
      FormatTime(Median(run_ms)), FormatTime(run_ms.front()), FormatTime(P99(run_ms)),
      run_ms.size(), threads, FormatTime(load_ms), FormatTime(plan_ms), FormatTime(first_run_ms),
      plan.ops, plan.kernels, plan.strands, plan.arena_bytes, plan.live_bytes,
      profile ? "\n\n" + ProfileText(*profile) : "");
}

std::string Measurement::ToJson() const {
  nlohmann::json json = {
      {"inputs", nlohmann::json::object()},
      {"threads", threads},
      {"load_ms", load_ms},
      {"plan_ms", plan_ms},
      {"first_run_ms", first_run_ms},
      {"runs", run_ms.size()},
      {"min_ms", run_ms.front()},
      {"median_ms", Median(run_ms)},
      {"p99_ms", P99(run_ms)},
      {"ops", plan.ops},
      {"kernels", plan.kernels},
      {"strands", plan.strands},
      {"arena_bytes", plan.arena_bytes},
      {"live_bytes", plan.live_bytes},
  };
  for (const auto& [name, value] : inputs) json["inputs"][name] = value.type().ToString();
  if (profile) json["profile"] = profile->times;
  return JsonText(json);
}

}  // namespace plait
