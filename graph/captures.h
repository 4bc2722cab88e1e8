// What the nested blocks of an op take from around them.

#ifndef PLAIT_GRAPH_CAPTURES_H_
#define PLAIT_GRAPH_CAPTURES_H_

#include <string_view>
#include <vector>

#include "formats/program.h"
#include "ops/op_def.h"

namespace plait {

struct Captures {
  // Those that are read before they are assigned, at any depth, each once.
  std::vector<std::string_view> variables;
  bool draws = false;  // Whether some op in them is random.
};

// For an op of a program that has passed `ValidateProgram`. The result points into the program.
Captures CapturesOf(const Program& program, const Op& op);

// The blocks that a validated op with these attributes names.
std::vector<const Block*> BlocksOf(const Program& program, const OpDef& def,
                                   const Attributes& attrs);

}  // namespace plait

#endif  // PLAIT_GRAPH_CAPTURES_H_
