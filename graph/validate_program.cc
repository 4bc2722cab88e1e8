#include "graph/validate_program.h"

#include <map>
#include <optional>
#include <set>
#include <string>

#include "device/error.h"
#include "ops/registry.h"

namespace plait {
namespace {

// What Plait lacks to run `op`, if anything: its type, or something about it that was not imported.
std::optional<std::string> Lack(const Op& op, const CustomDefs& custom) {
  const OpDef* def = FindOp(op.type);
  const bool built_in = def != nullptr && (def->is_public || !op.type.starts_with("plait."));
  if (!built_in && !custom.contains(op.type)) return op.type;
  for (const Attribute& attribute : op.attrs.all()) {
    if (!attribute.name.starts_with(kUnimportedPrefix)) continue;
    return absl::StrCat(op.type, " with ", attribute.name.substr(kUnimportedPrefix.size()));
  }
  return std::nullopt;
}

absl::Status CheckOpsExist(const Program& program, const CustomDefs& custom) {
  struct Uses {
    std::string first;
    int count = 0;
  };
  std::map<std::string, Uses> missing;
  for (const Block& block : program.blocks) {
    for (int i = 0; i < std::ssize(block.ops); ++i) {
      const Op& op = block.ops[i];
      const std::optional<std::string> lack = Lack(op, custom);
      if (!lack) continue;
      if (Uses& uses = missing[*lack]; uses.count++ == 0) uses.first = Describe(op, i);
    }
  }
  if (missing.empty()) return absl::OkStatus();
  std::string list;
  for (const auto& [type, uses] : missing) {
    absl::StrAppend(&list, "\n  ", type, ": ", uses.first);
    if (uses.count > 1) absl::StrAppend(&list, " and ", uses.count - 1, " more");
  }
  return Unsupported("unsupported ops:", list);
}

absl::Status CheckValues(const Program& program) {
  const auto usable = [](const Tensor& t) { return t.buffer().place.is_host() && t.IsDense(); };
  for (const NamedTensor& constant : program.constants) {
    if (!usable(constant.value)) {
      return Invalid("constant \"", constant.name, "\" is not a dense host tensor");
    }
  }
  for (const StateVariable& state : program.state) {
    RETURN_IF_ERROR(Within(absl::StrCat("state \"", state.name, "\""), state.type.Validate()));
    if (state.initial && (state.initial->type() != state.type || !usable(*state.initial))) {
      return Invalid("state \"", state.name, "\" needs a dense host value of type ",
                     state.type.ToString());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateProgram(const Program& program, const CustomDefs& custom) {
  if (program.blocks.empty()) return Invalid("the program has no blocks");
  RETURN_IF_ERROR(CheckOpsExist(program, custom));
  if (program.opset < kOldestOpset || program.opset > kNewestOpset) {
    return Unsupported("opset ", program.opset, " is not supported: Plait knows opsets ",
                       kOldestOpset, " to ", kNewestOpset);
  }
  std::set<std::string_view> entries;
  for (const Block& block : program.blocks) {
    if (!block.name.empty() && !entries.insert(block.name).second) {
      return Invalid("two entries are named \"", block.name, "\"");
    }
  }
  return CheckValues(program);
}

}  // namespace plait
