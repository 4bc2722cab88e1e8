#include "train/untie.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/elements.h"
#include "train/roles.h"
#include "train/variables.h"

namespace plait {
namespace {

constexpr char kDigits[] = "0123456789";

// Whether all its elements are the same, as those of a fresh bias, scale or statistic are.
bool IsUniform(const Tensor& tensor) {
  const std::string_view bytes = BytesOf(tensor);
  return bytes.empty() || bytes.starts_with(bytes.substr(SizeOf(tensor.dtype())));
}

// The TorchScript exporter calls the second call of "cell.gates" "cell_1.gates_1".
std::string WithoutCallNumbers(std::string_view module) {
  Strings parts = absl::StrSplit(module, '.');
  for (std::string& part : parts) {
    const size_t last = part.find_last_not_of(kDigits);
    if (last != std::string::npos && part[last] == '_') part.resize(last);
  }
  return absl::StrJoin(parts, ".");
}

bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || b.rank() != 2 || a.shape() != Permute(b.shape(), {1, 0}))
    return false;
  const auto same = [](const Tensor& x, const Tensor& y) {
    const absl::StatusOr<Tensor> dense = y.Transpose({1, 0}).Dense();
    return dense.ok() && Identical(x, *dense);
  };
  return same(a.Slice(0, 0, 1), b.Slice(1, 0, 1)) && same(a, b);  // One row settles most.
}

// Both exporters transpose a matrix anew for each use, so the uses of one weight would drift apart.
// This computes such a copy from the weight, or from an earlier copy, again.
void Retie(Program& model, const TorchOrigins& origins) {
  const auto source = [&](const std::string& name) {
    const auto found = origins.sources.find(name);
    return found == origins.sources.end() ? "" : found->second;
  };
  std::vector<Op> ops;
  NameSet copies;
  for (const auto& [name, value] : model.constants) {
    if (!IsAnonymous(name) || value.rank() != 2 || !IsFloat(value.dtype()) || IsUniform(value))
      continue;
    for (const auto& [other, original] : model.constants) {
      if (other == name || copies.contains(other) || source(other) != source(name)) continue;
      const bool named = !IsAnonymous(other);
      if (named ? IsTransposeOf(value, original)
                : !source(name).empty() && Identical(value, original)) {
        // An earlier copy may come from this one's original, which is declared later.
        ops.insert(ops.begin(), {named ? "Transpose" : "Identity", "", {other}, {name}});
        copies.insert(name);
        break;
      }
    }
  }
  std::erase_if(model.constants, [&](const NamedTensor& c) { return copies.contains(c.name); });
  std::ranges::move(model.blocks.front().ops, std::back_inserter(ops));
  model.blocks.front().ops = std::move(ops);
}

// The TorchScript exporter leaves an Identity where it has merged two tensors. A parameter that is
// truly tied has one name, but each use of it may have been folded into an anonymous copy.
void ResolveAliases(Program& model, const TorchOrigins& origins) {
  Block& block = model.blocks.front();
  auto constants = ConstantsByName(model);
  absl::flat_hash_map<std::string, std::optional<std::string>> first_module;
  for (const Op& op : block.ops) {
    if (op.type == "Identity") continue;
    const std::string* module = ModuleOf(op, origins);
    for (const std::string& input : op.inputs) {
      first_module.try_emplace(input,
                               module ? std::optional(WithoutCallNumbers(*module)) : std::nullopt);
    }
  }
  const auto was_merged = [&](const Op& op) {
    if (!origins.exported || !op.name.starts_with("Identity_")) return false;
    if (!IsAnonymous(op.outputs[0])) return true;
    const std::optional<std::string> own = first_module[op.outputs[0]];
    return own ? own != first_module[op.inputs[0]] : IsUniform(constants[op.inputs[0]]);
  };

  absl::flat_hash_map<std::string, std::string> targets;
  for (Op& op : std::exchange(block.ops, {})) {
    for (std::string& input : op.inputs) {
      if (targets.contains(input)) input = targets[input];
    }
    if (op.type != "Identity" || !constants.contains(op.inputs[0]) ||
        !IsPlain(constants[op.inputs[0]].dtype()) ||
        std::ranges::count(block.outputs, op.outputs[0]) > 0) {
      block.ops.push_back(std::move(op));
    } else if (was_merged(op)) {
      model.constants.push_back({op.outputs[0], constants[op.inputs[0]]});
      constants[op.outputs[0]] = model.constants.back().value;
    } else {
      targets[op.outputs[0]] = op.inputs[0];
    }
  }
}

// Separates the readers of constants that several ops name.
class Separator {
 public:
  Separator(Program& model, TorchOrigins& origins)
      : model_(model), origins_(origins), taken_(AllVariables(model)) {
    for (const NamedTensor& constant : model.constants) {
      // A parameter that has been folded is not missing.
      const auto source = origins.sources.find(constant.name);
      if (source != origins.sources.end()) taken_.insert(source->second);
    }
    for (const std::string& name : origins.parameters) {
      if (!taken_.contains(name)) lost_.insert(name);
    }
  }

  absl::Status Separate() {
    auto uses = FindUses(model_);
    for (const NamedTensor& constant : std::vector(model_.constants)) {
      const std::vector<Use>& readers = uses[constant.name];
      if (readers.size() < 2 || constant.value.rank() == 0) continue;
      const bool uniform = IsUniform(constant.value);
      const Use* keeper = &*std::ranges::max_element(readers, {}, [&](const Use& use) {
        return std::tuple(WasPassed(use, constant.name), Owns(use, constant.name),
                          IsWeight(use.role));
      });
      for (const Use& use : readers) {
        if (&use == keeper) continue;
        std::optional<std::string> name;
        if (IsStatistic(use.role) || IsStatistic(keeper->role)) {
          if (uniform || use.role != keeper->role) name = Copy(constant, NameFor(use), "");
        } else if (!origins_.parameters.empty()) {
          if (ParameterOf(constant.name).empty() || WasPassed(use, constant.name)) continue;
          name = ByArgument(constant, use);
          if (!name && (uniform || IsVectorLike(constant.value.shape()))) {
            name = ByModule(constant, use);
          } else if (!name) {
            RETURN_IF_ERROR(CheckTie(constant.name, use, readers));
          }
        } else if (uniform && IsWeight(keeper->role) && !IsWeight(use.role)) {
          name = Copy(constant, NameFor(use), "");
        }
        if (name) ops()[use.op].inputs[use.operand] = *name;
      }
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Op>& ops() { return model_.blocks.front().ops; }

  // The parameter that the constant `name` is or was folded from, or nothing.
  std::string ParameterOf(const std::string& name) const {
    if (origins_.parameters.contains(name)) return name;
    const auto source = origins_.sources.find(name);
    return source == origins_.sources.end() ? "" : source->second;
  }

  const Strings& ArgumentsOf(const Use& use) {
    return origins_.arguments[TorchOrigins::KeyOf(ops()[use.op])];
  }

  // Whether the call that `use` is from read the very parameter that `name` stands for.
  bool WasPassed(const Use& use, const std::string& name) {
    return std::ranges::count(ArgumentsOf(use), ParameterOf(name)) > 0;
  }

  static bool Suits(const std::string& parameter, const Use& use) {
    return absl::StrContains(parameter, "bias") == (use.role == Role::kBias);
  }

  // The parameters of the module of `use` that the export has lost, and that it may have read.
  Strings LostInModule(const Use& use) {
    const std::string* module = ModuleOf(ops()[use.consumer], origins_);
    Strings names;
    for (const std::string& name : lost_) {
      if (module != nullptr && name.starts_with(*module + ".") && Suits(name, use)) {
        names.push_back(name);
      }
    }
    return names;
  }

  // Whether `name` is, or comes from, something of the module that `use` is in.
  bool Owns(const Use& use, const std::string& name) {
    const std::string* module = ModuleOf(ops()[use.consumer], origins_);
    const auto source = origins_.sources.find(name);
    const bool folded = source != origins_.sources.end() && !source->second.empty();
    return module != nullptr &&
           (module->empty() || (folded ? source->second : name).starts_with(*module + "."));
  }

  std::string NameFor(const Use& use) {
    const Op& op = ops()[use.consumer];
    const std::string* module = ModuleOf(op, origins_);
    return absl::StrCat(module != nullptr ? *module : op.outputs[0],
                        use.role == Role::kMean       ? ".running_mean"
                        : use.role == Role::kVariance ? ".running_var"
                                                      : ".constant");
  }

  // A reader whose call was passed a parameter that is now missing had that one.
  std::optional<std::string> ByArgument(const NamedTensor& constant, const Use& use) {
    if (use.role == Role::kPlain && IsUniform(constant.value)) return std::nullopt;
    for (const std::string& parameter : ArgumentsOf(use)) {
      if (!lost_.contains(parameter) || !Suits(parameter, use)) continue;
      std::string& copy = restored_[{constant.name, parameter}];
      if (!copy.empty()) return copy;
      if (!taken_.contains(parameter)) return copy = Restore(constant, parameter);
    }
    return std::nullopt;
  }

  // A folded matrix may be transposed, so it does not get the parameter's own name.
  std::string Restore(const NamedTensor& constant, const std::string& parameter) {
    const bool folded = IsAnonymous(constant.name) && !IsVectorLike(constant.value.shape());
    std::string name = Copy(constant, folded ? constant.name : parameter, parameter);
    taken_.insert(parameter);
    return name;
  }

  // Failing that, a reader in another module had one of that module's missing parameters, or else a
  // plain constant.
  std::optional<std::string> ByModule(const NamedTensor& constant, const Use& use) {
    const std::string* module = ModuleOf(ops()[use.consumer], origins_);
    if (module == nullptr || Owns(use, constant.name)) return std::nullopt;
    std::string& copy = copies_[{constant.name, *module, use.role == Role::kBias}];
    if (!copy.empty()) return copy;
    for (const std::string& parameter : LostInModule(use)) {
      if (taken_.contains(parameter)) continue;
      return copy = restored_[{constant.name, parameter}] = Restore(constant, parameter);
    }
    if (!IsUniform(constant.value)) return std::nullopt;
    return copy = Copy(constant, NameFor(use), "");
  }

  // An embedding table that another module reads is its output head. For any other matrix, nothing
  // says whether that module's own was this one or only equal to it.
  absl::Status CheckTie(const std::string& name, const Use& use, absl::Span<const Use> readers) {
    const auto looks_up = [&](const Use& other) { return ops()[other.consumer].type == "Gather"; };
    const Strings lost = LostInModule(use);
    const bool is_head =
        std::ranges::any_of(readers, looks_up) && !std::ranges::all_of(readers, looks_up);
    if (lost.empty() || is_head || Owns(use, name)) return absl::OkStatus();
    return Invalid("the export does not show whether \"", lost.front(), "\" was tied to \"",
                   ParameterOf(name), "\" or only equal to it: export with optimize=False");
  }

  std::string Copy(const NamedTensor& constant, const std::string& wish, std::string source) {
    std::string name = FreshName(wish, taken_);
    model_.constants.push_back({name, constant.value});
    if (!origins_.parameters.empty()) origins_.sources[name] = std::move(source);
    return name;
  }

  Program& model_;
  TorchOrigins& origins_;
  NameSet taken_;
  std::set<std::string> lost_;  // The parameters that no constant of the export stands for.
  std::map<std::pair<std::string, std::string>, std::string>
      restored_;  // By constant and one such.
  // By constant, module and whether it is a bias there: a module may be called many times.
  std::map<std::tuple<std::string, std::string, bool>, std::string> copies_;
};

}  // namespace

absl::Status Untie(Program& model, TorchOrigins& origins) {
  ResolveAliases(model, origins);
  if (origins.exported) Retie(model, origins);
  return Separator(model, origins).Separate();
}

const std::string* ModuleOf(const Op& op, const TorchOrigins& origins) {
  const auto found = origins.modules.find(TorchOrigins::KeyOf(op));
  return found == origins.modules.end() ? nullptr : &found->second;
}

bool IsAnonymous(std::string_view name) {
  return absl::StrContains(name, "::") ||
         absl::StripPrefix(name, "val_").find_first_not_of(kDigits) == std::string_view::npos;
}

}  // namespace plait
