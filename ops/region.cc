#include "ops/region.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "glog/logging.h"
#include "ops/op_def.h"

namespace plait {
namespace {

struct ScalarOpInfo {
  std::string_view name;
  int arity;
  double flops;
};

constexpr ScalarOpInfo kScalarOps[] = {
#define PLAIT_CASE(name, arity, flops) {#name, arity, flops},
    PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE
};

const ScalarOpInfo& InfoOf(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }

std::optional<ScalarOp> FindScalarOp(std::string_view name) {
  const auto* found = std::ranges::find(kScalarOps, name, &ScalarOpInfo::name);
  if (found == std::end(kScalarOps)) return std::nullopt;
  return static_cast<ScalarOp>(found - kScalarOps);
}

}  // namespace

int ArityOf(ScalarOp op) { return InfoOf(op).arity; }

std::optional<ScalarOp> AsScalarOp(const OpContext& op) {
  if (!op.def->elementwise || !IsFusible(op.dtype(op.num_inputs() - 1), op.place))
    return std::nullopt;
  const std::optional<ScalarOp> found = FindScalarOp(op.def->name);
  if (!found || ArityOf(*found) != op.num_inputs()) return std::nullopt;
  if (found == ScalarOp::kGelu && op.attrs.String("approximate") != "none") return std::nullopt;
  if (found == ScalarOp::kPow && op.dtype(0) != op.dtype(1)) return std::nullopt;
  return found;
}

Region Region::Of(ScalarOp op) {
  Instruction instruction{op};
  for (int i = 0; i < ArityOf(op); ++i) instruction.operands[i] = i;
  return {ArityOf(op), {instruction}};
}

Region Region::Parse(std::string_view text, int inputs) {
  Region region{inputs};
  int operands = 0;
  for (std::string_view word : absl::StrSplit(text, absl::ByAnyChar("(,) "), absl::SkipEmpty())) {
    if (int number = 0; absl::SimpleAtoi(word, &number)) {
      region.code.back().operands.at(operands++) = number;
    } else {
      const std::optional<ScalarOp> op = FindScalarOp(word);
      CHECK(op.has_value()) << word;
      region.code.push_back({*op});
      operands = 0;
    }
  }
  return region;
}

std::string Region::ToString() const {
  std::string text;
  for (const Instruction& instruction : code) {
    absl::StrAppend(&text, text.empty() ? "" : " ", InfoOf(instruction.op).name);
    for (int i = 0; i < ArityOf(instruction.op); ++i) {
      absl::StrAppend(&text, i == 0 ? "(" : ",", static_cast<int>(instruction.operands[i]));
    }
    text += ')';
  }
  return text;
}

std::string Region::Formula(absl::Span<const std::string> input_names) const {
  std::vector<int> reads(registers());
  for (const Instruction& instruction : code) {
    for (int i = 0; i < ArityOf(instruction.op); ++i) ++reads[instruction.operands[i]];
  }
  std::vector<std::string> terms(input_names.begin(), input_names.end());
  const auto append_term = [&](std::string* out, uint8_t operand) { *out += terms[operand]; };
  std::string definitions;
  for (int numbered = 0; const auto& [op, operands] : code) {
    const auto used = absl::MakeSpan(operands).first(ArityOf(op));
    std::string term =
        absl::StrCat(InfoOf(op).name, "(", absl::StrJoin(used, ", ", append_term), ")");
    if (reads[terms.size()] > 1) {
      absl::StrAppend(&definitions, "$", ++numbered, " = ", term, "; ");
      term = absl::StrCat("$", numbered);
    }
    terms.push_back(std::move(term));
  }
  return definitions + terms.back();
}

double Region::FlopsPerElement() const {
  double flops = 0;
  for (const Instruction& instruction : code) flops += InfoOf(instruction.op).flops;
  return flops;
}

Value Region::Emit(OpBuilder& builder, absl::Span<const Value> operands, DType dtype) const {
  Values values;
  for (Value operand : operands) values.push_back(builder.Cast(operand, DType::kFloat32));
  for (const Instruction& instruction : code) {
    Values arguments;
    for (int i = 0; i < ArityOf(instruction.op); ++i) {
      arguments.push_back(values[instruction.operands[i]]);
    }
    if (instruction.op == ScalarOp::kWhere) arguments[0] = builder.Cast(arguments[0], DType::kBool);
    values.push_back(
        builder.Cast(builder.Op(InfoOf(instruction.op).name, arguments), DType::kFloat32));
  }
  return builder.Cast(values.back(), dtype);
}

std::optional<Region> AsRegion(const OpContext& op) {
  if (op.def->name == "plait.Elementwise") {
    return Region::Parse(op.attrs.String("code"), op.num_inputs());
  }
  const std::optional<ScalarOp> scalar = AsScalarOp(op);
  if (!scalar || op.dtype(0) == DType::kBool || op.output().dtype == DType::kBool) {
    return std::nullopt;
  }
  return Region::Of(*scalar);
}

Region EpilogueOf(const OpContext& op) {
  return Region::Parse(op.attrs.String("code"), op.num_inputs() - 1);
}

}  // namespace plait
