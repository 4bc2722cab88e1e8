// The right operand of one `Simd::multiply_panel`, when it was not packed ahead of the run.

#ifndef PLAIT_OPS_CPU_PANEL_H_
#define PLAIT_OPS_CPU_PANEL_H_

#include <cstdint>

#include "ops/cpu/simd.h"
#include "ops/cpu/work.h"

namespace plait::cpu {

// The size of the pieces when `count` is cut into as few as possible of at most `most`.
inline int64_t EvenPiece(int64_t count, int64_t most) {
  return DivideUp(count, DivideUp(count, most));
}

// How wide the panels of a matrix of `columns` are.
inline int64_t PanelColumns(const Simd& simd, int64_t columns) {
  return simd.PaddedWidth(EvenPiece(columns, simd.panel_columns));
}

// Room for a panel at `memory`, with its padding zeroed.
inline Target EmptyPanel(const Simd& simd, float* memory, int64_t depth, int64_t columns) {
  const Target panel = {memory, simd.PaddedWidth(columns), 1};
  simd.Zero(panel.from(0, columns), depth, panel.row_stride - columns);
  return panel;
}

// Whether to read a panel of `b` where it lies: it can be, and too few `rows` would share a copy.
inline bool ReadsInPlace(const Simd& simd, Source b, int64_t rows, int64_t columns) {
  constexpr int64_t kMostRows = 64;
  return b.column_stride == 1 && columns % simd.lanes == 0 && rows <= kMostRows;
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PANEL_H_
