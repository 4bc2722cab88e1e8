// What other families use of the one for lists of rows.

#ifndef PLAIT_OPS_GPU_ROWS_H_
#define PLAIT_OPS_GPU_ROWS_H_

#include <string>

#include "ops/gpu/emitter.h"

namespace plait::gpu {

// An expression for element `i` of a table, which is zero but for the `rows` that "plait.MergeRows"
// gave, with their `count` `indices`. Each row has `width` elements.
std::string TableElement(Emitter& emitter, Operand indices, Operand rows, int64_t count,
                         int64_t width);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_ROWS_H_
