#include "train/variables.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "ops/registry.h"

namespace plait {
namespace {

// Whether a gradient passes back through `op` to its input `i`.
bool PassesGradient(const Op& op, int i) {
  const int64_t* to = op.type == "Cast" ? std::get_if<int64_t>(op.attrs.Find("to")) : nullptr;
  const std::optional<DType> dtype = to != nullptr ? DTypeFromNumber(*to) : std::nullopt;
  if (dtype && !IsFloat(*dtype)) return false;
  const OpDef* def = FindOp(op.type);
  return def == nullptr || (!def->stops_gradient && def->ReadsAtRunTime(i));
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

std::string FreshName(const std::string& wish, NameSet& taken) {
  std::string name = wish;
  // Counting from the set's size finds a free number at once, however often the wish is made.
  for (size_t n = taken.size(); !taken.insert(name).second; ++n) name = absl::StrCat(wish, "#", n);
  return name;
}

NameSet Influences(const Block& block, const std::string& result) {
  NameSet live = {result};
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    size_t wanted = 0;
    for (const std::string& output : op->outputs) wanted += live.erase(output);
    if (wanted == 0) continue;
    for (int i = 0; i < std::ssize(op->inputs); ++i) {
      if (!op->inputs[i].empty() && PassesGradient(*op, i)) live.insert(op->inputs[i]);
    }
  }
  return live;
}

absl::flat_hash_map<std::string, const Op*> Producers(const Block& block) {
  absl::flat_hash_map<std::string, const Op*> producers;
  for (const Op& op : block.ops) {
    for (const std::string& output : op.outputs) producers[output] = &op;
  }
  return producers;
}

absl::flat_hash_map<std::string, Tensor> ConstantsByName(const Program& program) {
  absl::flat_hash_map<std::string, Tensor> constants;
  for (const auto& [name, value] : program.constants) constants[name] = value;
  return constants;
}

absl::Span<const std::string_view> BlockAttributes(const Op& op) {
  const OpDef* def = FindOp(op.type);
  if (def == nullptr) return {};
  return def->blocks;
}

bool Rearranges(const Op& op) {
  constexpr std::string_view kTypes[] = {"Cast",    "CastLike", "Flatten",   "Identity",
                                         "Reshape", "Squeeze",  "Transpose", "Unsqueeze"};
  return std::ranges::count(kTypes, op.type) > 0;
}

const Tensor* HeldValue(const Op& op) {
  if (op.type != "Constant" || op.outputs.size() != 1) return nullptr;
  return std::get_if<Tensor>(op.attrs.Find("value"));
}

}  // namespace plait
