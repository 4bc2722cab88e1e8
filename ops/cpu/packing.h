// The right operand of a matrix product, cut into the panels that the vector loops take.

#ifndef PLAIT_OPS_CPU_PACKING_H_
#define PLAIT_OPS_CPU_PACKING_H_

#include <algorithm>
#include <cstdint>

#include "ops/cpu/panel.h"

namespace plait::cpu {

// `b` in the order that it is used: by block of the depth, then by panel, then by row.
struct Packing {
  // Of a matrix of one segment, in blocks that are at most `most_depth` deep.
  static Packing Of(const Simd& simd, int64_t depth, int64_t columns, int64_t depth_stride,
                    int64_t column_stride, int64_t most_depth) {
    return {.simd = &simd,
            .columns = columns,
            .panel_columns = PanelColumns(simd, columns),
            .segments = 1,
            .segment_depth = depth,
            .block_depth = EvenPiece(depth, most_depth),
            .column_stride = column_stride,
            .depth_stride = depth_stride};
  }

  int64_t depth() const { return segments * segment_depth; }
  int64_t floats() const { return depth() * simd->PaddedWidth(columns); }
  int64_t Offset(Range block, int64_t column) const {
    return block.begin * simd->PaddedWidth(columns) + column * block.size();
  }

  // Calls `body(block, panel)` with the ranges of k and n of each panel within `rows` and `share`,
  // in order.
  template <typename Body>
  void ForEachPanel(Range rows, Range share, Body body) const {
    for (int64_t k = rows.begin; k < rows.end; k += block_depth) {
      for (int64_t n = share.begin; n < share.end; n += panel_columns) {
        body(Range{k, std::min(k + block_depth, rows.end)},
             Range{n, std::min(n + panel_columns, share.end)});
      }
    }
  }

  Source PackPanel(const float* b, Range block, Range panel, float* memory) const {
    const Target to = EmptyPanel(*simd, memory, block.size(), panel.size());
    for (int64_t k = block.begin, count = 0; k < block.end; k += count) {
      const int64_t within = k % segment_depth;
      count = std::min(segment_depth - within, block.end - k);
      const Source segment = {b + k / segment_depth * segment_stride, depth_stride, column_stride};
      simd->copy(segment.from(within, panel.begin), to.from(k - block.begin, 0), count,
                 panel.size());
    }
    return to;
  }

  // All of `b`, into `floats()` of memory.
  void PackMatrix(const float* b, float* memory) const {
    ForEachPanel({0, depth()}, {0, columns}, [&](Range block, Range panel) {
      PackPanel(b, block, panel, memory + Offset(block, panel.begin));
    });
  }

  // A panel of an unpacked `b`, for `rows` of the result.
  Source Panel(const float* b, Range block, Range panel, int64_t rows, float* scratch) const {
    const Source whole = {b, depth_stride, column_stride};
    if (segments > 1 || !ReadsInPlace(*simd, whole, rows, panel.size())) {
      return PackPanel(b, block, panel, scratch);
    }
    return whole.from(block.begin, panel.begin);
  }

  const Simd* simd;
  int64_t columns, panel_columns, segments, segment_depth, block_depth;
  int64_t column_stride, segment_stride, depth_stride;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PACKING_H_
