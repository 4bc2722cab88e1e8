#include "graph/captures.h"

#include <string>
#include <unordered_set>

#include "ops/registry.h"

namespace plait {
namespace {

bool Draws(const Op& op) {
  const OpDef* def = FindOp(op.type);
  if (def == nullptr || def->is_random == nullptr) return false;
  OpCall call = {.attrs = op.attrs};
  for (const std::string& name : op.inputs) call.inputs.push_back(name.empty() ? kNoValue : 0);
  return def->is_random(call);
}

}  // namespace

std::vector<const Block*> BlocksOf(const Program& program, const OpDef& def,
                                   const Attributes& attrs) {
  std::vector<const Block*> blocks;
  for (std::string_view name : def.blocks) blocks.push_back(&program.blocks[attrs.Int(name)]);
  return blocks;
}

Captures CapturesOf(const Program& program, const Op& op) {
  const OpDef* def = FindOp(op.type);
  if (def == nullptr || def->blocks.empty()) return {};
  Captures captures;
  std::unordered_set<std::string_view> captured;
  for (const Block* block : BlocksOf(program, *def, op.attrs)) {
    std::unordered_set<std::string_view> own = {""};
    const auto read = [&](const auto& names) {
      for (std::string_view name : names) {
        if (!own.contains(name) && captured.insert(name).second) captures.variables.push_back(name);
      }
    };
    for (const Input& input : block->inputs) own.insert(input.name);
    for (const Op& nested : block->ops) {
      const Captures deeper = CapturesOf(program, nested);
      captures.draws |= deeper.draws || Draws(nested);
      read(nested.inputs);
      read(deeper.variables);
      own.insert(nested.outputs.begin(), nested.outputs.end());
    }
    read(block->outputs);
  }
  return captures;
}

}  // namespace plait
