#include "ops/cpu/epilogue.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/region.h"

namespace plait::cpu {
namespace {

bool Reads(absl::Span<const Instruction> code, int reg) {
  return std::ranges::any_of(code, [&](const Instruction& instruction) {
    const auto* end = instruction.operands.begin() + ArityOf(instruction.op);
    return std::find(instruction.operands.begin(), end, reg) != end;
  });
}

// Takes instructions off the front of a region, for as long as each is the only reader of the
// result so far.
class Peeler {
 public:
  explicit Peeler(const OpContext& op) : op_(op), region_(EpilogueOf(op)) {}

  // If the next instruction is `op` on the result and an input that `fits`, takes it and returns
  // the number of that input among the op's. Otherwise -1.
  template <typename Predicate>
  int TakeBinary(ScalarOp op, Predicate fits) {
    if (!NextIs(op)) return -1;
    const auto [a, b, unused] = rest().front().operands;
    const int other = a == result() ? b : a;
    if ((a != result() && b != result()) || other == 0 || other >= region_.inputs) return -1;
    if (!fits(other + 1)) return -1;
    ++taken_;
    return other + 1;
  }

  std::optional<float> TakeBound(ScalarOp op) {
    const auto number = [&](int i) { return *op_.constant(i)->data<float>(); };
    const int input = TakeBinary(op, [&](int i) {
      return op_.constant(i) != nullptr && op_.type(i).elements() == 1 && !std::isnan(number(i));
    });
    return input < 0 ? std::nullopt : std::optional(number(input));
  }

  bool TakeRelu() {
    const bool found = NextIs(ScalarOp::kRelu) && rest().front().operands[0] == result();
    taken_ += found ? 1 : 0;
    return found;
  }

  absl::Span<const Instruction> rest() const {
    return absl::MakeSpan(region_.code).subspan(taken_);
  }

  // What is left, with the result so far as its input 0.
  RegionCode RestAsCode() const {
    decltype(Region::code) code(rest().begin(), rest().end());
    for (Instruction& instruction : code) {
      for (uint8_t& operand : instruction.operands) {
        if (operand >= region_.inputs) operand = operand == result() ? 0 : operand - taken_;
      }
    }
    return AssignTiles(region_.inputs, code.data(), static_cast<int>(code.size()));
  }

 private:
  int result() const { return taken_ == 0 ? 0 : region_.inputs + taken_ - 1; }
  bool NextIs(ScalarOp op) const {
    return !rest().empty() && rest().front().op == op && !Reads(rest().subspan(1), result());
  }

  const OpContext& op_;
  Region region_;
  int taken_ = 0;
};

}  // namespace

Epilogue::Epilogue(const OpContext& op, const Planes& planes) {
  const auto along_rows = [&](int i) {
    return planes.column_stride(i) == 1 || planes.columns() == 1;
  };
  Peeler peeler(op);
  bias_ = peeler.TakeBinary(ScalarOp::kAdd,
                            [&](int i) { return along_rows(i) && planes.row_stride(i) == 0; });
  residual_ = peeler.TakeBinary(ScalarOp::kAdd, along_rows);
  clamp_.low = peeler.TakeRelu() ? 0 : peeler.TakeBound(ScalarOp::kMax).value_or(clamp_.low);
  clamp_.high = peeler.TakeBound(ScalarOp::kMin).value_or(clamp_.high);
  rest_ = peeler.RestAsCode();
  if (residual_ >= 0 && op.type(residual_).elements() == op.output().elements() &&
      !Reads(peeler.rest(), residual_ - 1)) {
    residual_only_ = residual_;
  }
}

void Epilogue::RunRest(const Simd& simd, const KernelArgs& args, const Planes& planes,
                       int64_t plane, Range rows, Range columns, Target y) const {
  Source inputs[kMaxRegionInputs];
  inputs[0] = {y.data, y.row_stride, 1};
  for (int i = 1; i < rest_.inputs; ++i) {
    inputs[i] = planes.Of(i + 1, args.input<float>(i + 1), plane).from(rows.begin, columns.begin);
  }
  simd.run_region(rest_, inputs, y, rows.size(), columns.size());
}

}  // namespace plait::cpu
