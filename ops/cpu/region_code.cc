#include "ops/cpu/region_code.h"

#include <algorithm>
#include <bit>

namespace plait::cpu {

RegionCode AssignTiles(int inputs, const Instruction* code, int size) {
  constexpr ScalarOp kLongFormulas[] = {ScalarOp::kPow, ScalarOp::kSin, ScalarOp::kCos,
                                        ScalarOp::kAtan, ScalarOp::kSoftplus};
  RegionCode result{static_cast<uint8_t>(inputs), static_cast<uint8_t>(size), {}, {}};
  std::array<int, kMaxRegionInputs + kMaxRegionInstructions> last_read = {};
  for (int i = 0; i < size; ++i) {
    for (uint8_t operand : code[i].operands) last_read[operand] = i;
  }
  uint32_t busy = 0;
  for (int i = 0; i < size; ++i) {
    for (uint8_t operand : code[i].operands) {
      if (operand >= inputs && last_read[operand] == i) {
        busy &= ~(1U << result.tiles[operand - inputs]);
      }
    }
    result.code[i] = code[i];
    result.has_long_formula |= std::ranges::count(kLongFormulas, code[i].op) > 0;
    result.tiles[i] = std::countr_one(busy);
    busy |= 1U << result.tiles[i];
  }
  return result;
}

}  // namespace plait::cpu
