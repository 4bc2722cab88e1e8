// What passes and other ops need to know of the gathers.

#ifndef PLAIT_OPS_INDEXING_H_
#define PLAIT_OPS_INDEXING_H_

#include <cstdint>
#include <optional>

#include "ops/op_context.h"

namespace plait {

// A Gather's one index, counted from the start, if that is known and in range.
std::optional<int64_t> SoleIndex(const OpContext& op);

// Input 1 fits input 0 as the indices of a GatherElements or a ScatterElements must.
absl::Status CheckElementIndices(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_INDEXING_H_
