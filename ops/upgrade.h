// Brings calls from older opsets up to date, in the step that builds a graph.

#ifndef PLAIT_OPS_UPGRADE_H_
#define PLAIT_OPS_UPGRADE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/op_def.h"

namespace plait {

// Any op of a program may have this int attribute, to state an opset in place of the program's.
inline constexpr std::string_view kOpsetAttribute = "plait.opset";

// The opset that gives an op with `attrs` its meaning.
int64_t OpsetOf(const Attributes& attrs, int program_opset);

// An `OpDef::upgrade` for the commonest change: it gives `type`, which had one input, the
// attributes `moved` as inputs 1, 2, ... Each has the kind of its value here: a list of ints, or a
// float, which takes the dtype of input 0.
decltype(OpDef::upgrade) MoveAttrsToInputs(std::string_view type, std::vector<Attribute> moved);

// Takes out of `call` what only the earliest opsets had, so that `OpDef::upgrade` need not know of
// it. Returns the call's results if it has emitted them, and otherwise none. See ops/legacy.cc.
absl::StatusOr<Values> UpgradeLegacyCall(OpBuilder& b, int64_t opset, std::string_view type,
                                         OpCall& call);
// The ops that it emits.
void RegisterLegacyOps(std::vector<OpDef>& ops);

}  // namespace plait

#endif  // PLAIT_OPS_UPGRADE_H_
