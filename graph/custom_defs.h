// The ops that one session has besides those of the registry.

#ifndef PLAIT_GRAPH_CUSTOM_DEFS_H_
#define PLAIT_GRAPH_CUSTOM_DEFS_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ops/op_def.h"

namespace plait {

struct CustomDef {
  // It runs on the host. If it `has_effect`, it has a last output in the graph that the program
  // does not see: a token, which is never empty, for later ops to wait for.
  OpDef def;
  // Resources outside the program, by name.
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

// By type. They outlive the graphs that use them.
using CustomDefs = std::map<std::string, CustomDef, std::less<>>;

}  // namespace plait

#endif  // PLAIT_GRAPH_CUSTOM_DEFS_H_
