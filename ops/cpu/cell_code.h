// The elementwise part of a recurrent step, as two regions. They are recorded from the formulas of
// ops/recurrent.h, so the kernel and the decomposition cannot differ.

#ifndef PLAIT_OPS_CPU_CELL_CODE_H_
#define PLAIT_OPS_CPU_CELL_CODE_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "ops/cpu/region_code.h"
#include "ops/recurrent.h"

namespace plait::cpu {

// One of a cell's formulas. The inputs of `code` are the cell's operands, and then `numbers`. It is
// empty if the result is the hidden state as it stands.
struct CellFormula {
  RegionCode code;
  absl::InlinedVector<float, kMaxRegionInputs - Cell::kOperands> numbers;
};

struct CellCode {
  CellFormula inner, hidden;
};

// For each direction. Empty if some formula is not a region.
std::vector<CellCode> RecordCells(const Recurrence& r);

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_CELL_CODE_H_
