// The checks on a program that concern no one entry.

#ifndef PLAIT_GRAPH_VALIDATE_PROGRAM_H_
#define PLAIT_GRAPH_VALIDATE_PROGRAM_H_

#include "absl/status/status.h"
#include "formats/program.h"
#include "graph/custom_defs.h"

namespace plait {

// Checks the opset, the names of entries, and the values of constants and state.
// Every op must be built in or custom, and have only attributes that it takes. All those that fall
// short, in any block, are listed in one message.
//
// Afterwards it is safe to recurse over nested blocks: each attribute in `OpDef::blocks` names one,
// they are at most kDeepestNesting deep, and a block for each time that one is named is not many
// more than the program has.
absl::Status ValidateProgram(const Program& program, const CustomDefs& custom = {});

}  // namespace plait

#endif  // PLAIT_GRAPH_VALIDATE_PROGRAM_H_
