// Gathers the inputs of a function from the files that the command line names.

#ifndef PLAIT_TOOLS_INPUTS_H_
#define PLAIT_TOOLS_INPUTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "api/session.h"
#include "tools/options.h"

namespace plait {

enum class IfMissing : uint8_t {
  kRefuse,
  kMakeUp,  // From the seed, with a note on stderr.
};

// One for each input.
using PerInput = std::vector<std::optional<std::string>>;

// The files that the flags `input` and `input-dir` give, where `prefix` begins those flags' names.
absl::StatusOr<PerInput> FindFiles(absl::Span<const Input> inputs,
                                   absl::Span<const std::string> named, const std::string& folder,
                                   const std::string& prefix);

struct GatheredInputs {
  std::vector<Tensor> values;  // In the order of the function's, each of a type that it accepts.
  bool any_made_up = false;
};

absl::StatusOr<GatheredInputs> GatherInputs(const Function& function, const CliOptions& options,
                                            IfMissing if_missing);

// Reads "1x128", or "" for a scalar.
std::optional<Shape> ParseShape(std::string_view text);

}  // namespace plait

#endif  // PLAIT_TOOLS_INPUTS_H_
