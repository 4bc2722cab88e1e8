// The checks on a program that concern no one entry.

#ifndef PLAIT_GRAPH_VALIDATE_PROGRAM_H_
#define PLAIT_GRAPH_VALIDATE_PROGRAM_H_

#include "absl/status/status.h"
#include "formats/program.h"
#include "graph/custom_defs.h"

namespace plait {

// Checks the opset, the names of entries and the values of constants and state, and that every op
// is built in or custom. All the ops that are neither are listed in one message.
absl::Status ValidateProgram(const Program& program, const CustomDefs& custom = {});

}  // namespace plait

#endif  // PLAIT_GRAPH_VALIDATE_PROGRAM_H_
