// Computes one op at once, on the reference tier: for constant folding, and as the oracle.

#ifndef PLAIT_OPS_REFERENCE_EVALUATE_H_
#define PLAIT_OPS_REFERENCE_EVALUATE_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ops/op_def.h"
#include "ops/registry.h"

namespace plait::reference {

// Any op, as `opset` defines it, with its attributes as a user would write them. Inputs are dense,
// and absent where left out. An output may share its buffer with an input.
absl::StatusOr<std::vector<Tensor>> Evaluate(const OpDef& def,
                                             absl::Span<const std::optional<Tensor>> inputs,
                                             const Attributes& attrs = {}, int num_outputs = 1,
                                             int opset = kNewestOpset);

// An op whose `outputs` are filled in, unless it is dynamic, and whose inputs are all constant but
// for its `type_only_inputs`. An output may share its buffer with an input.
absl::StatusOr<std::vector<Tensor>> Evaluate(const OpContext& op);

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_EVALUATE_H_
