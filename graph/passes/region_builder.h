// Assembles one Region out of several, with the values that it takes as inputs.

#ifndef PLAIT_GRAPH_PASSES_REGION_BUILDER_H_
#define PLAIT_GRAPH_PASSES_REGION_BUILDER_H_

#include <algorithm>
#include <utility>

#include "ops/op_builder.h"
#include "ops/region.h"

namespace plait {

class RegionBuilder {
 public:
  // Appends `region`, run on `operands`, as the definition of `result`. An operand that no earlier
  // call defined becomes an input.
  void Append(const Region& region, absl::Span<const Value> operands, Value result) {
    absl::InlinedVector<uint8_t, kMaxRegionInputs> registers;
    for (Value operand : operands) registers.push_back(RegisterOf(operand));
    for (Instruction instruction : region.code) {
      for (int i = 0; i < ArityOf(instruction.op); ++i) {
        instruction.operands[i] = registers[instruction.operands[i]];
      }
      registers.push_back(kFirstResult + code_.size());
      code_.push_back(instruction);
    }
    defined_.emplace_back(result, registers.back());
  }

  const Values& inputs() const { return inputs_; }

  bool WithinLimits() const {
    return inputs_.size() <= kMaxRegionInputs && code_.size() <= kMaxRegionInstructions;
  }

  Region Build() const {
    Region region{static_cast<int>(inputs_.size()), code_};
    for (Instruction& instruction : region.code) {
      for (uint8_t& operand : instruction.operands) {
        if (operand >= kFirstResult) operand = operand - kFirstResult + region.inputs;
      }
    }
    return region;
  }

 private:
  // Results are numbered from here until the number of inputs is known.
  static constexpr uint8_t kFirstResult = 128;

  uint8_t RegisterOf(Value value) {
    const auto* known = std::ranges::find(defined_, value, &std::pair<Value, uint8_t>::first);
    if (known != defined_.end()) return known->second;
    inputs_.push_back(value);
    return defined_.emplace_back(value, inputs_.size() - 1).second;
  }

  Values inputs_;
  absl::InlinedVector<std::pair<Value, uint8_t>, 16> defined_;
  decltype(Region::code) code_;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_REGION_BUILDER_H_
