// A Region made ready to interpret: each result has a tile to live in.

#ifndef PLAIT_OPS_CPU_REGION_CODE_H_
#define PLAIT_OPS_CPU_REGION_CODE_H_

#include <array>
#include <cstdint>

#include "ops/scalar_op.h"

namespace plait::cpu {

struct RegionCode {
  uint8_t inputs = 0;
  uint8_t size = 0;
  std::array<Instruction, kMaxRegionInstructions> code;
  // By instruction. A tile is used again once its value is dead, to stay within the first cache.
  std::array<uint8_t, kMaxRegionInstructions> tiles;
  // Whether it has a Pow, Sin, Cos, Atan or Softplus.
  bool has_long_formula = false;
};

RegionCode AssignTiles(int inputs, const Instruction* code, int size);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_REGION_CODE_H_
