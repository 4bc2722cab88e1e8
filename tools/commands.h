// The commands of `plait`. Each prints its results, and returns any error for the caller to print.

#ifndef PLAIT_TOOLS_COMMANDS_H_
#define PLAIT_TOOLS_COMMANDS_H_

#include "absl/status/status.h"
#include "tools/options.h"

namespace plait {

absl::Status RunCommand(const CliOptions& options);
absl::Status BenchCommand(const CliOptions& options);
absl::Status InspectCommand(const CliOptions& options);
absl::Status CheckCommand(const CliOptions& options);
absl::Status TrainCommand(const CliOptions& options);
absl::Status ConvertCommand(const CliOptions& options);
absl::Status DevicesCommand(const CliOptions& options);

}  // namespace plait

#endif  // PLAIT_TOOLS_COMMANDS_H_
