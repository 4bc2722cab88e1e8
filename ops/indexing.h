// What passes need to know of a Gather.

#ifndef PLAIT_OPS_INDEXING_H_
#define PLAIT_OPS_INDEXING_H_

#include <cstdint>
#include <optional>

#include "ops/op_context.h"

namespace plait {

// Its one index, counted from the start, if that is known and in range.
std::optional<int64_t> SoleIndex(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_INDEXING_H_
