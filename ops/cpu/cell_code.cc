#include "ops/cpu/cell_code.h"

#include <algorithm>
#include <optional>

#include "device/error.h"
#include "ops/region.h"

namespace plait::cpu {
namespace {

class FormulaRecorder final : public OpBuilder {
 public:
  // Nothing if a region cannot hold it.
  static std::optional<CellFormula> Record(const Cell& cell, decltype(&Cell::InnerOf) formula) {
    FormulaRecorder recorder;
    (cell.*formula)(recorder, {0, 1, 2, 3, 4, 5, 6, 7, 8});
    const int inputs = Cell::kOperands + static_cast<int>(recorder.numbers_.size());
    if (!recorder.status().ok()) return std::nullopt;
    for (Instruction& instruction : recorder.code_) {
      for (uint8_t& operand : instruction.operands) {
        if (operand >= kMaxRegionInputs) operand -= kMaxRegionInputs - inputs;
      }
    }
    return CellFormula{AssignTiles(inputs, recorder.code_.data(), recorder.code_.size()),
                       recorder.numbers_};
  }

  Value Constant(Tensor value) override {
    const auto number = static_cast<float>(value.ToDoubles()[0]);
    const auto index = std::ranges::find(numbers_, number) - numbers_.begin();
    if (index == std::ssize(numbers_)) numbers_.push_back(number);
    if (Cell::kOperands + index >= kMaxRegionInputs) Fail(Unsupported("too many numbers"));
    return static_cast<Value>(Cell::kOperands + index);
  }

 private:
  // Until the numbers are all known, results are numbered from kMaxRegionInputs.
  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override {
    if (def.name == "plait.ScalarLike") return Values{Constant(call.attrs.TensorValue("value"))};
    const ValueInfo operand;
    OpContext op = {.def = &def, .attrs = call.attrs};
    op.inputs.assign(call.inputs.size(), &operand);
    const std::optional<ScalarOp> scalar = AsScalarOp(op);
    if (!scalar || code_.size() == kMaxRegionInstructions) return Unsupported("not a region");
    std::ranges::copy(call.inputs, code_.emplace_back(Instruction{*scalar}).operands.begin());
    return Values{kMaxRegionInputs + static_cast<Value>(code_.size()) - 1};
  }

  decltype(Region::code) code_;
  decltype(CellFormula::numbers) numbers_;
};

}  // namespace

std::vector<CellCode> RecordCells(const Recurrence& r) {
  std::vector<CellCode> cells;
  for (const Cell& cell : r.cells) {
    const std::optional<CellFormula> inner = FormulaRecorder::Record(cell, &Cell::InnerOf);
    const std::optional<CellFormula> hidden = FormulaRecorder::Record(cell, &Cell::HiddenOf);
    if (!inner || !hidden) return {};
    cells.push_back({*inner, *hidden});
  }
  return cells;
}

}  // namespace plait::cpu
