// Every op that Plait knows.

#ifndef PLAIT_OPS_REGISTRY_H_
#define PLAIT_OPS_REGISTRY_H_

#include <string_view>

#include "absl/types/span.h"
#include "ops/op_def.h"

namespace plait {

// A program may state any ONNX opset up to this. Past the SSA builder, every op has its meaning.
inline constexpr int kNewestOpset = 27;

// Definitions live as long as the process. Null if there is no such op.
const OpDef* FindOp(std::string_view name);

// Sorted by name.
absl::Span<const OpDef> AllOps();

}  // namespace plait

#endif  // PLAIT_OPS_REGISTRY_H_
