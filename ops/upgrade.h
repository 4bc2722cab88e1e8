// The commonest change between opsets: attributes of an op with one input became further inputs.

#ifndef PLAIT_OPS_UPGRADE_H_
#define PLAIT_OPS_UPGRADE_H_

#include <string_view>
#include <vector>

#include "ops/op_def.h"

namespace plait {

// An `OpDef::upgrade` that gives `type` the attributes `moved` as inputs 1, 2, ... Each has the
// kind of its value here: a list of ints, or a float, which takes the dtype of input 0.
decltype(OpDef::upgrade) MoveAttrsToInputs(std::string_view type, std::vector<Attribute> moved);

}  // namespace plait

#endif  // PLAIT_OPS_UPGRADE_H_
