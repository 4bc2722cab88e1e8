#include "ops/cpu/gate_weights.h"

#include <algorithm>

namespace plait::cpu {

GateWeights::GateWeights(const Simd& simd, int64_t directions, Dims widths, int64_t depth) {
  constexpr int64_t kMostBlockDepth = 512;
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (const int64_t width : widths) {
      if (width == 0) continue;
      const Packing packing =
          Packing::Of(simd, depth, width, /*depth_stride=*/1, depth, kMostBlockDepth);
      matrices_.push_back({packing, floats_});
      floats_ += packing.floats();
    }
  }
}

void GateWeights::Pack(const float* from, float* to) const {
  for (const auto& [packing, offset] : matrices_) {
    packing.PackMatrix(from, to + offset);
    from += packing.columns * packing.depth();
  }
}

void GateWeights::Multiply(const float* packed, const Product& product, int part, int parts) const {
  const auto& [packing, offset] = matrices_[product.matrix];
  const Simd& simd = *packing.simd;
  const Range panels = Share(DivideUp(packing.columns, packing.panel_columns), part, parts);
  const auto column_of = [&](int64_t i) {
    return (product.backward ? panels.end - 1 - i : panels.begin + i) * packing.panel_columns;
  };
  for (int64_t k = 0; k < packing.depth(); k += packing.block_depth) {
    const Range block = {k, std::min(k + packing.block_depth, packing.depth())};
    for (int64_t i = 0; i < panels.size(); ++i) {
      const int64_t column = column_of(i);
      const int64_t columns = std::min(packing.panel_columns, packing.columns - column);
      const int64_t next = column_of(std::min(i + 1, panels.size() - 1));
      const bool starts = product.bias != nullptr && k == 0;
      const Finish finish = {.bias = starts ? product.bias + column : nullptr};
      simd.multiply_panel(
          {product.rows,
           columns,
           block.size(),
           product.a.from(0, k),
           {packed + offset + packing.Offset(block, column), simd.PaddedWidth(columns), 1},
           product.y.from(0, column),
           !starts,
           starts ? &finish : nullptr,
           packed + offset + packing.Offset(block, next)});
    }
  }
}

}  // namespace plait::cpu
