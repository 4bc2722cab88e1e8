// Questions about the variables of a program that need no types or shapes.

#ifndef PLAIT_TRAIN_VARIABLES_H_
#define PLAIT_TRAIN_VARIABLES_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "formats/program.h"

namespace plait {

using NameSet = absl::flat_hash_set<std::string>;

// Every name that the program declares, or that an op of any block assigns.
NameSet AllVariables(const Program& program);

// `wish`, with a number after it if it is `taken`. The result is then taken too.
std::string FreshName(const std::string& wish, NameSet& taken);

// The variables that a gradient can reach from `result`, as they stand before the block's first op.
NameSet Influences(const Block& block, const std::string& result);

// The last op to assign each variable.
absl::flat_hash_map<std::string, const Op*> Producers(const Block& block);

absl::flat_hash_map<std::string, Tensor> ConstantsByName(const Program& program);

// The attributes of `op` that hold the indices of nested blocks.
absl::Span<const std::string_view> BlockAttributes(const Op& op);

// Whether the results of `op` are the elements of its first input, each once, in another form.
bool Rearranges(const Op& op);

// The tensor that a Constant op holds as its `value`, or null.
const Tensor* HeldValue(const Op& op);

}  // namespace plait

#endif  // PLAIT_TRAIN_VARIABLES_H_
