// Carries failures across the C boundary, in both directions.

#ifndef PLAIT_API_C_ERRORS_H_
#define PLAIT_API_C_ERRORS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "device/error.h"  // IWYU pragma: export
#include "plait/plait.h"

namespace plait::c {

// Runs the body of a C function. Whatever it returns or throws becomes the function's result.
plait_error* Guard(absl::FunctionRef<absl::Status()> body) noexcept;

// Frees what a callback returned, and gives its meaning.
absl::Status TakeError(plait_error* error);

}  // namespace plait::c

#endif  // PLAIT_API_C_ERRORS_H_
