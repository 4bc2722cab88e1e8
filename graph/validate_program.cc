#include "graph/validate_program.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "device/error.h"
#include "formats/nesting.h"
#include "ops/registry.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// Upgrades and expands a call as any builder does, but keeps nothing.
class DryBuilder final : public OpBuilder {
 public:
  absl::Status Try(const plait::Op& op, const OpDef& def, int opset) {
    OpCall call{{}, op.attrs, static_cast<int>(op.outputs.size())};
    while (call.num_outputs > 0 && op.outputs[call.num_outputs - 1].empty()) --call.num_outputs;
    for (const std::string& name : op.inputs) call.inputs.push_back(name.empty() ? kNoValue : 0);
    EmitAt(opset, def, std::move(call));
    return status();
  }

  Value Constant(Tensor /*value*/) override { return 0; }

 private:
  absl::StatusOr<Values> Append(const OpDef& /*def*/, OpCall call) override {
    return Values(call.num_outputs, 0);
  }
};

// Null unless a program may use it.
const OpDef* DefOf(const Op& op, const CustomDefs& custom) {
  if (const auto found = custom.find(op.type); found != custom.end()) return &found->second.def;
  const OpDef* def = FindOp(op.type);
  return def != nullptr && (def->is_public || !op.type.starts_with("plait.")) ? def : nullptr;
}

// What Plait lacks to run `op`, so far as that can be known without types.
std::optional<std::string> Lack(const Op& op, const OpDef* def, int opset) {
  if (def == nullptr) return op.type;
  for (const Attribute& attribute : op.attrs.all()) {
    if (!attribute.name.starts_with(kUnimportedPrefix)) continue;
    return absl::StrCat(op.type, ", where ", attribute.name.substr(kUnimportedPrefix.size()));
  }
  const absl::Status status = DryBuilder().Try(op, *def, opset);
  if (!absl::IsUnimplemented(status)) return std::nullopt;
  return absl::StrCat(op.type, ", where ", status.message());
}

absl::Status CheckSupport(const Program& program, const CustomDefs& custom) {
  struct Uses {
    std::string first;
    int count = 0;
  };
  std::map<std::string, Uses> missing;
  const int opset = std::clamp(program.opset, 1, kNewestOpset);
  for (const Block& block : program.blocks) {
    for (int i = 0; i < std::ssize(block.ops); ++i) {
      const Op& op = block.ops[i];
      const std::optional<std::string> lack = Lack(op, DefOf(op, custom), opset);
      if (!lack) continue;
      if (Uses& uses = missing[*lack]; uses.count++ == 0) uses.first = Describe(op, i);
    }
  }
  Strings parts;
  if (opset != program.opset) {
    parts.push_back(absl::StrCat("opset ", program.opset,
                                 " is not supported: Plait knows opsets 1 to ", kNewestOpset));
  }
  if (!missing.empty()) parts.emplace_back("unsupported ops:");
  for (const auto& [lack, uses] : missing) {
    absl::StrAppend(&parts.back(), "\n  ", lack, ": ", uses.first);
    if (uses.count > 1) absl::StrAppend(&parts.back(), " and ", uses.count - 1, " more");
  }
  return parts.empty() ? absl::OkStatus() : Unsupported(absl::StrJoin(parts, "; "));
}

// Visits each block once, however often it is named.
class NestingChecker {
 public:
  NestingChecker(const Program& program, const CustomDefs& custom)
      : blocks_(program.blocks), custom_(custom), extents_(blocks_.size()) {}

  absl::Status Check() {
    constexpr double kMostRepeated = 1e6;
    double repeated = 0;
    for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
      RETURN_IF_ERROR(Measure(index, 0));
      if (IsEntry(index)) repeated += extents_[index].size;
      repeated -= SizeOf(blocks_[index]);
    }
    if (repeated <= kMostRepeated) return absl::OkStatus();
    return Unsupported("blocks that are named more than once repeat over a million ops");
  }

 private:
  // Of a block and all that are nested in it, each as often as it is named.
  struct Extent {
    double size = 0;  // 0 until it is measured.
    int depth = 0;
    bool open = false;
  };

  static double SizeOf(const Block& block) { return 1 + static_cast<double>(block.ops.size()); }
  bool IsEntry(int64_t index) const { return index == 0 || !blocks_[index].name.empty(); }

  absl::StatusOr<int64_t> NestedBlock(const Op& op, std::string_view attribute) const {
    const int64_t* index = std::get_if<int64_t>(op.attrs.Find(attribute));
    const auto refuse = [&](const auto&... why) {
      return Invalid("attribute \"", attribute, "\" ", why...);
    };
    if (index == nullptr) return refuse("must be the index of a block");
    if (*index < 0 || *index >= std::ssize(blocks_)) {
      return refuse("names block ", *index, ", but the last is ", blocks_.size() - 1);
    }
    if (IsEntry(*index)) return refuse("names block ", *index, ", which is an entry");
    if (extents_[*index].open) return refuse("names block ", *index, ", which the op is within");
    return *index;
  }

  absl::Status Measure(int64_t index, int depth) {
    Extent& extent = extents_[index];
    if (depth + extent.depth > kDeepestNesting) return NestedTooDeeply("blocks");
    if (extent.size > 0) return absl::OkStatus();
    const Block& block = blocks_[index];
    extent = {.size = SizeOf(block), .open = true};
    for (int i = 0; i < std::ssize(block.ops); ++i) {
      for (std::string_view attribute : DefOf(block.ops[i], custom_)->blocks) {
        ASSIGN_OR_RETURN(const int64_t nested, NestedBlock(block.ops[i], attribute),
                         Within(Describe(block.ops[i], i), _));
        RETURN_IF_ERROR(Measure(nested, depth + 1));
        extent.size += extents_[nested].size;
        extent.depth = std::max(extent.depth, extents_[nested].depth + 1);
      }
    }
    extent.open = false;
    return absl::OkStatus();
  }

  const std::vector<Block>& blocks_;
  const CustomDefs& custom_;
  std::vector<Extent> extents_;
};

absl::Status CheckValues(const Program& program) {
  const auto usable = [](const Tensor& t) {
    return IsElement(t.dtype()) && t.buffer().place.is_host() && t.IsDense();
  };
  for (const NamedTensor& constant : program.constants) {
    if (IsSparse(constant.value)) {
      RETURN_IF_ERROR(Within(absl::StrCat("constant \"", constant.name, "\""),
                             AsSparse(constant.value).pattern().Check()));
    } else if (!usable(constant.value)) {
      return Invalid("constant \"", constant.name, "\" is not a dense host tensor");
    }
  }
  for (const StateVariable& state : program.state) {
    if (state.type.dtype == DType::kString || !IsElement(state.type.dtype)) {
      return Unsupported("state \"", state.name, "\" is ", state.type.ToString(),
                         ", but state holds only numbers");
    }
    RETURN_IF_ERROR(Within(absl::StrCat("state \"", state.name, "\""), state.type.Validate()));
    if (state.initial && (state.initial->type() != state.type || !usable(*state.initial))) {
      return Invalid("state \"", state.name, "\" needs a dense host value of type ",
                     state.type.ToString());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSparseValues(const Block& block) {
  for (const Input& input : block.inputs) {
    if (input.sparse && input.sequence)
      return Unsupported("input \"", input.name, "\" is a sequence, and so cannot be sparse");
  }
  for (int i = 0; i < std::ssize(block.ops); ++i) {
    for (const auto& [name, value] : block.ops[i].attrs.all()) {
      const auto* tensor = std::get_if<Tensor>(&value);
      if (tensor == nullptr || !IsSparse(*tensor)) continue;
      const absl::Status valid = block.ops[i].type == "Constant"
                                     ? AsSparse(*tensor).pattern().Check()
                                     : Invalid("attribute \"", name, "\" cannot be sparse");
      RETURN_IF_ERROR(Within(Describe(block.ops[i], i), valid));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateProgram(const Program& program, const CustomDefs& custom) {
  if (program.blocks.empty()) return Invalid("the program has no blocks");
  RETURN_IF_ERROR(CheckSupport(program, custom));
  RETURN_IF_ERROR(NestingChecker(program, custom).Check());
  std::set<std::string_view> entries;
  for (const Block& block : program.blocks) {
    RETURN_IF_ERROR(CheckSparseValues(block));
    if (!block.name.empty() && !entries.insert(block.name).second) {
      return Invalid("two entries are named \"", block.name, "\"");
    }
  }
  return CheckValues(program);
}

}  // namespace plait
