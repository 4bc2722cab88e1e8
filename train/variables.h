// Questions about the variables of a program that need no types or shapes.

#ifndef PLAIT_TRAIN_VARIABLES_H_
#define PLAIT_TRAIN_VARIABLES_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "formats/program.h"

namespace plait {

using NameSet = absl::flat_hash_set<std::string>;

// Every name that the program declares, or that an op of any block assigns.
NameSet AllVariables(const Program& program);

// The variables that a gradient can reach from `result`, as they stand before the block's first op.
NameSet Influences(const Block& block, const std::string& result);

}  // namespace plait

#endif  // PLAIT_TRAIN_VARIABLES_H_
