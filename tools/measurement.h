// Times the runs of a function, and reports what `plait bench` found.

#ifndef PLAIT_TOOLS_MEASUREMENT_H_
#define PLAIT_TOOLS_MEASUREMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "api/session.h"
#include "report/inspection.h"

namespace plait {

// Warms up, then gives the milliseconds of each of `steps` calls, sorted. With 0 for `steps`, it
// goes on for about a second.
absl::StatusOr<std::vector<double>> TimeRuns(int64_t steps, absl::FunctionRef<absl::Status()> run);

struct Measurement {
  std::string ToText() const;
  std::string ToJson() const;

  std::vector<NamedTensor> inputs;
  int threads = 0;
  double load_ms = 0;  // From the file to a plan.
  double plan_ms = 0;  // The part of that which a new set of shapes costs.
  double first_run_ms = 0;
  std::vector<double> run_ms;  // Sorted, and not empty.
  PlanStats plan;
  std::optional<Inspection> profile;
};

}  // namespace plait

#endif  // PLAIT_TOOLS_MEASUREMENT_H_
