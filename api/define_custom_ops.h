// Turns an embedder's ops into definitions like those of the built-in ones.

#ifndef PLAIT_API_DEFINE_CUSTOM_OPS_H_
#define PLAIT_API_DEFINE_CUSTOM_OPS_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/custom_op.h"
#include "formats/program.h"
#include "graph/custom_defs.h"

namespace plait {

// Each accepts the attributes that `program` gives it. Refuses an op that is badly declared.
absl::StatusOr<CustomDefs> DefineCustomOps(absl::Span<const CustomOp> ops, const Program& program);

}  // namespace plait

#endif  // PLAIT_API_DEFINE_CUSTOM_OPS_H_
