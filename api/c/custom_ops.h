// Lets a session call an op that is written in C.

#ifndef PLAIT_API_C_CUSTOM_OPS_H_
#define PLAIT_API_C_CUSTOM_OPS_H_

#include "absl/status/statusor.h"
#include "api/custom_op.h"
#include "plait/plait.h"

namespace plait::c {

absl::StatusOr<CustomOp> ReadCustomOp(const plait_custom_op* custom_op);

}  // namespace plait::c

#endif  // PLAIT_API_C_CUSTOM_OPS_H_
