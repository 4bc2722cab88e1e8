#include "train/variables.h"

#include <algorithm>
#include <string_view>

namespace plait {
namespace {

// The inputs of `op` that a gradient passes back to.
absl::Span<const std::string> DifferentiableInputs(const Op& op) {
  constexpr std::string_view kOpaque[] = {
      "plait.StopGradient", "Shape", "Size",        "ArgMax", "ArgMin", "Equal", "Greater",
      "GreaterOrEqual",     "Less",  "LessOrEqual", "IsInf",  "IsNaN"};
  if (std::ranges::count(kOpaque, op.type) > 0) return {};
  return absl::MakeSpan(op.inputs).subspan(0, op.type == "CastLike" ? 1 : op.inputs.size());
}

}  // namespace

NameSet AllVariables(const Program& program) {
  NameSet names;
  for (const NamedTensor& constant : program.constants) names.insert(constant.name);
  for (const StateVariable& state : program.state) names.insert(state.name);
  for (const Block& block : program.blocks) {
    for (const Input& input : block.inputs) names.insert(input.name);
    for (const Op& op : block.ops) names.insert(op.outputs.begin(), op.outputs.end());
  }
  return names;
}

NameSet Influences(const Block& block, const std::string& result) {
  NameSet live = {result};
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    size_t wanted = 0;
    for (const std::string& output : op->outputs) wanted += live.erase(output);
    if (wanted == 0) continue;
    for (const std::string& input : DifferentiableInputs(*op)) {
      if (!input.empty()) live.insert(input);
    }
  }
  return live;
}

}  // namespace plait
