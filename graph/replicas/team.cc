#include "graph/replicas/team.h"

#include <unordered_set>

namespace plait {

bool KeepsOptimizerState(std::string_view type) {
  return type == "plait.Momentum" || type == "plait.Adam" || type == "plait.AdamW";
}

std::vector<bool> OptimizerSlots(const Program& program) {
  std::unordered_set<std::string_view> kept, read_otherwise;
  for (const Block& block : program.blocks) {
    read_otherwise.insert(block.outputs.begin(), block.outputs.end());
    for (const Op& op : block.ops) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        const bool keeps = KeepsOptimizerState(op.type) && i > 0 && i < op.outputs.size() &&
                           op.inputs[i] == op.outputs[i];
        (keeps ? kept : read_otherwise).insert(op.inputs[i]);
      }
    }
  }
  std::vector<bool> slots;
  for (const StateVariable& variable : program.state) {
    slots.push_back(kept.contains(variable.name) && !read_otherwise.contains(variable.name));
  }
  slots.push_back(false);  // The generator.
  return slots;
}

}  // namespace plait
