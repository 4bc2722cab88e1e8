// Finds where the NaNs of a run come from.

#ifndef PLAIT_EXECUTOR_NAN_SEARCH_H_
#define PLAIT_EXECUTOR_NAN_SEARCH_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/executor.h"

namespace plait {

bool MayHoldNan(DType dtype);
// Whether a dense host tensor, or an item of a sequence, has one.
bool HasNan(const Tensor& value);

struct NanSource {
  // Names the user's op and says what its operands held, or names the value that came with a NaN.
  std::string description;
  bool is_an_op = false;
  // Where NaNs that may be its own go on to: an output, or else state or a test of finiteness.
  bool reaches_output = false;
  bool reaches_state = false;
};

// Runs the plan one kernel at a time, and changes no state. A NaN that reaches anything goes before
// one that does not, and then one that an op makes before one that came in; of the rest, the first.
// NaNs are followed by tensor, and not by element. There is no source if no value holds one.
absl::StatusOr<std::optional<NanSource>> FindNan(const Executor& executor,
                                                 absl::Span<const Tensor> inputs);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_NAN_SEARCH_H_
