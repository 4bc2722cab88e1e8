// Compares each kernel of a plan with the reference tier, on the very inputs that it gets in a run.

#ifndef PLAIT_EXECUTOR_CHECK_H_
#define PLAIT_EXECUTOR_CHECK_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/executor.h"

namespace plait {

struct KernelError {
  int op;  // In the executor's graph.
  double error;
  double tolerance;
};

// One for each kernel but the custom ones, in the order of the plan. Changes no state. It sets
// `saw_nan` if any kernel yields one, even if a later kernel fails.
absl::StatusOr<std::vector<KernelError>> CheckKernels(const Executor& executor,
                                                      absl::Span<const Tensor> inputs,
                                                      bool* saw_nan = nullptr);

// The norm of the difference over the norm of `expected`. It is infinite unless the two have the
// same type and the same NaNs and infinities, and for integers unless they are equal.
double RelativeError(const Tensor& actual, const Tensor& expected);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_CHECK_H_
