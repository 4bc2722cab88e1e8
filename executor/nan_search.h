// Finds where the NaNs of a run come from.

#ifndef PLAIT_EXECUTOR_NAN_SEARCH_H_
#define PLAIT_EXECUTOR_NAN_SEARCH_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/executor.h"

namespace plait {

// Whether a dense host tensor, or an item of a sequence, has one.
bool HasNan(const Tensor& value);

struct NanSource {
  // Names the user's op and says what its operands held, or names the value that came with a NaN.
  std::string description;
  bool is_an_op = false;
  // Whether the NaN goes on into a result, into state, or into an op that fails.
  bool spreads = false;
};

// Runs the plan one kernel at a time, and changes no state. The source is the first of those whose
// NaN spreads, or else the first of all. There is none if no value holds a NaN.
absl::StatusOr<std::optional<NanSource>> FindNan(const Executor& executor,
                                                 absl::Span<const Tensor> inputs);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_NAN_SEARCH_H_
