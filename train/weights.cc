#include "train/weights.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "device/error.h"
#include "train/roles.h"
#include "train/untie.h"
#include "train/variables.h"

namespace plait {
namespace {

// Some exporters write no initializers, and hold even the weights in Constant ops.
void LiftConstantOps(Program& model) {
  if (!FindUses(model).empty()) return;
  std::erase_if(model.blocks.front().ops, [&](const Op& op) {
    const Tensor* value = HeldValue(op);
    if (value == nullptr || !IsFloat(value->dtype()) || value->rank() == 0) return false;
    model.constants.push_back({op.outputs[0], *value});
    return true;
  });
}

bool IsNamedAsWeight(std::string_view name) {
  constexpr std::string_view kWords[] = {"weight", "bias",  "gamma", "beta",
                                         "embed",  "token", "cls"};
  const std::string last = absl::AsciiStrToLower(name.substr(name.find_last_of("./") + 1));
  return !absl::StrContains(last, "mask") &&
         std::ranges::any_of(kWords, [&](auto word) { return absl::StrContains(last, word); });
}

// A mask is added, with values that drown any other, or else is made of both zeros and ones.
bool LooksLikeMask(const Tensor& value, Role role) {
  constexpr double kDrowning = 1e4;
  const std::vector<double> values = value.ToDoubles();
  if (std::ranges::any_of(values, [](double x) { return !(std::abs(x) < kDrowning); })) return true;
  const auto zeros = std::ranges::count(values, 0), ones = std::ranges::count(values, 1);
  return role != Role::kBias && zeros > 0 && ones > 0 && zeros + ones == std::ssize(values);
}

bool IsParameter(const NamedTensor& constant, Role role, const TorchOrigins& origins) {
  if (origins.parameters.contains(constant.name)) return true;
  if (const auto source = origins.sources.find(constant.name); source != origins.sources.end()) {
    return !source->second.empty() && (constant.value.elements() > 1 || IsWeight(role));
  }
  if (role == Role::kMatrix) {
    // The TorchScript exporter writes buffers as it does parameters, so only their names can tell.
    const bool may_be_buffer = origins.exported && origins.parameters.empty();
    return !may_be_buffer || IsAnonymous(constant.name) || IsNamedAsWeight(constant.name);
  }
  return (IsWeight(role) || (constant.value.rank() > 0 && IsNamedAsWeight(constant.name))) &&
         !LooksLikeMask(constant.value, role);
}

std::string AliasOf(const std::string& name, const Op& op, Role role, const TorchOrigins& origins) {
  if (const auto source = origins.sources.find(name); source != origins.sources.end()) {
    return source->second == name ? "" : source->second;
  }
  const std::string* module = ModuleOf(op, origins);
  if (!IsAnonymous(name) || !IsWeight(role) || module == nullptr || module->empty()) return "";
  return *module + (role == Role::kBias ? ".bias" : ".weight");
}

bool Matches(const std::string& pattern, const Strings& labels) {
  return std::ranges::any_of(labels, [&](const std::string& label) {
    return label == pattern || fnmatch(pattern.c_str(), label.c_str(), 0) == 0 ||
           fnmatch((pattern + ".*").c_str(), label.c_str(), 0) == 0;
  });
}

struct Candidate {
  Weight weight;
  Use first;
  Strings labels;  // What patterns are matched with.
};

std::vector<Candidate> FindCandidates(const Program& model, const std::string& output,
                                      const TorchOrigins& origins) {
  const std::vector<Op>& ops = model.blocks.front().ops;
  const NameSet reached = Influences(model.blocks.front(), output);
  auto all_uses = FindUses(model);
  std::vector<Candidate> candidates;
  for (const NamedTensor& constant : model.constants) {
    const std::vector<Use>& uses = all_uses[constant.name];
    if (uses.empty() || !reached.contains(constant.name)) continue;
    const Use& telling = *std::ranges::max_element(uses, {}, [](const Use& use) {
      return std::pair(IsStatistic(use.role), IsWeight(use.role));
    });
    Weight weight{constant.name, constant.value.type()};
    weight.treatment = IsStatistic(telling.role)                      ? Treatment::kAveraged
                       : IsParameter(constant, telling.role, origins) ? Treatment::kTrained
                                                                      : Treatment::kConstant;
    weight.alias = AliasOf(constant.name, ops[telling.consumer], telling.role, origins);
    Strings labels = {weight.name};
    if (!weight.alias.empty()) labels.push_back(weight.alias);
    for (const Use& use : uses) {
      const Op& op = ops[use.consumer];
      weight.readers.push_back(op.name.empty() ? absl::StrCat(op.type, " #", use.consumer)
                                               : op.name);
      if (IsAnonymous(weight.name) && !op.name.empty()) labels.push_back(op.name);
    }
    candidates.push_back({std::move(weight), uses.front(), std::move(labels)});
  }
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(candidate.first.consumer, candidate.first.operand);
  });
  return candidates;
}

// `pattern` sets the treatment of the weights that it matches.
absl::Status Apply(const std::string& pattern, bool freeze, std::vector<Candidate>& candidates) {
  bool matched = false;
  for (auto& [weight, first, labels] : candidates) {
    if (weight.treatment == Treatment::kConstant ? freeze || pattern != weight.name
                                                 : !Matches(pattern, labels)) {
      matched |= freeze && Matches(pattern, labels);
      continue;
    }
    matched = true;
    weight.treatment = freeze                    ? Treatment::kFrozen
                       : IsStatistic(first.role) ? Treatment::kAveraged
                                                 : Treatment::kTrained;
  }
  if (matched) return absl::OkStatus();
  return Invalid(freeze ? "--freeze" : "--unfreeze", " \"", pattern,
                 "\" matches no weight; --list shows their names");
}

// A batch norm stays in inference mode if either statistic is frozen, or all its weights are.
void FreezeBatchNorms(const Block& block, std::vector<Weight>& weights) {
  absl::flat_hash_map<std::string, Treatment*> treatments;
  for (Weight& weight : weights) treatments[weight.name] = &weight.treatment;
  for (const Op& op : block.ops) {
    if (op.type != "BatchNormalization" || op.inputs.size() != 5) continue;
    const auto is = [&](int operand, Treatment treatment) {
      return treatments.contains(op.inputs[operand]) &&
             *treatments[op.inputs[operand]] == treatment;
    };
    const bool frozen = (is(1, Treatment::kFrozen) || is(2, Treatment::kFrozen)) &&
                        !is(1, Treatment::kTrained) && !is(2, Treatment::kTrained);
    if (!frozen && is(3, Treatment::kAveraged) && is(4, Treatment::kAveraged)) continue;
    for (int operand : {3, 4}) {
      if (is(operand, Treatment::kAveraged)) *treatments[op.inputs[operand]] = Treatment::kFrozen;
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<Weight>> ChooseWeights(Program& model, const std::string& output,
                                                  TorchOrigins origins, const Freezing& freezing) {
  LiftConstantOps(model);
  RETURN_IF_ERROR(Untie(model, origins));
  std::vector<Candidate> candidates = FindCandidates(model, output, origins);
  for (const std::string& glob : freezing.freeze) RETURN_IF_ERROR(Apply(glob, true, candidates));
  for (const std::string& glob : freezing.unfreeze) RETURN_IF_ERROR(Apply(glob, false, candidates));

  std::vector<Weight> weights;
  for (auto& [weight, first, labels] : candidates) {
    if (weight.treatment == Treatment::kConstant && weight.type.elements() <= 1) continue;
    // A statistic that is cast or reshaped on its way is not a variable that the norm could assign.
    if (IsStatistic(first.role) && first.op != first.consumer)
      weight.treatment = Treatment::kFrozen;
    weights.push_back(std::move(weight));
  }
  FreezeBatchNorms(model.blocks.front(), weights);
  return weights;
}

}  // namespace plait
