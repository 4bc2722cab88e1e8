// Every set of kernels that this processor can run.

#ifndef PLAIT_TESTS_OPTIMIZED_VARIANTS_H_
#define PLAIT_TESTS_OPTIMIZED_VARIANTS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/session.h"

namespace plait {

// Calls `test` for the reference tier, for the portable one, and for the tuned one with Highway
// held to each instruction set in turn. A failure inside it says which.
void ForEachVariant(absl::FunctionRef<void(KernelTier)> test);

// The results of the first run of a new session, on one thread.
absl::StatusOr<std::vector<Tensor>> RunOnce(Program program, KernelTier tier,
                                            absl::Span<const Tensor> inputs);

}  // namespace plait

#endif  // PLAIT_TESTS_OPTIMIZED_VARIANTS_H_
