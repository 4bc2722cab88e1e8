// The vector loops of quantized products, on the terms of simd.h. They have a table of their own
// because they gain from one more instruction set, VNNI. All sets give the reference tier's bits.

#ifndef PLAIT_OPS_CPU_SIMD_INTEGERS_H_
#define PLAIT_OPS_CPU_SIMD_INTEGERS_H_

#include <cstdint>

#include "ops/cpu/simd_quantize.h"

namespace plait::cpu {

// What turns the sums of a block of a "plait.IntegerMatMul" into its results.
struct IntegerFinish {
  // One row each. The `data` of the last three may be null.
  ByteSource b_zero;
  bool b_is_signed;
  Matrix<const int32_t> offset;
  Source scale, bias;
  // Null unless the result is quantized.
  const float* y_scale;
  const uint8_t* y_zero;
  bool y_is_signed;
  void* y;  // Of bytes if it is quantized, or else of f32 if it has a scale, or else of i32.
  int64_t y_row_stride;
};

struct IntegerPanelProduct {
  int64_t rows, columns, depth;
  const int32_t* a;      // From `pack_rows`.
  const int8_t* b;       // From `pack_panel`.
  const int8_t* next_b;  // The panel that comes next, to fetch while this one is used.
  IntegerFinish finish;
};

// Neighbouring pixels of a depthwise convolution, whose windows have the same taps in the image.
struct IntegerDepthwiseRun {
  static constexpr int kMostTaps = 64;
  struct Tap {
    const uint8_t* x;  // The channels that the first pixel sees there.
    const uint8_t* weights;
  };

  int64_t pixels, channels, pixel_stride;
  uint8_t x_zero;
  bool x_is_signed;
  int num_taps;
  Tap taps[kMostTaps];
  IntegerFinish finish;
};

struct IntegerSimd {
  // The best table that the processor runs, or with `portable` the baseline one.
  static IntegerSimd Select(bool portable);

  // The sizes of a packed row and of a packed panel, whose width is padded to whole vectors.
  int64_t RowWords(int64_t depth) const { return Padded(Steps(depth)) + lanes; }
  int64_t PanelBytes(int64_t depth, int64_t columns) const {
    return Padded(columns) * (4 + Steps(depth) * step_depth);
  }
  int64_t Steps(int64_t depth) const { return (depth + step_depth - 1) / step_depth; }
  int64_t Padded(int64_t count) const { return (count + lanes - 1) / lanes * lanes; }

  int64_t lanes;
  int64_t step_depth;  // How many products one instruction adds to each lane.
  int64_t panel_columns;
  void (*pack_rows)(ByteSource a, ByteSource zero, bool is_signed, int64_t rows, int64_t depth,
                    int32_t* to, int64_t row_words);
  // With a column stride of 0, `from` is one byte.
  void (*copy)(ByteSource from, Matrix<uint8_t> to, int64_t rows, int64_t columns);
  void (*pack_panel)(ByteSource b, bool is_signed, int64_t depth, int64_t columns, int8_t* to);
  void (*multiply_panel)(const IntegerPanelProduct&, int64_t row_words);
  void (*depthwise)(const IntegerDepthwiseRun&);
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_INTEGERS_H_
