// The vector loops of quantized ops, on the terms of simd.h. They have a table of their own because
// they gain from one more instruction set, VNNI. All sets give the bits of the reference tier.

#ifndef PLAIT_OPS_CPU_SIMD_INTEGERS_H_
#define PLAIT_OPS_CPU_SIMD_INTEGERS_H_

#include <cstdint>

#include "ops/cpu/simd.h"

namespace plait::cpu {

// Of u8 or of i8. Here every matrix has a column stride of 0 or 1.
using ByteSource = Matrix<const uint8_t>;

struct Conversion {
  int64_t rows, columns;
  Source scale;
  ByteSource zero;
  bool is_signed;
};

// Both are NaN if any number is.
struct Extremes {
  float low, high;
};

// A block of the result of a "plait.IntegerMatMul".
struct IntegerPanelProduct {
  int64_t rows, columns, depth;
  const int32_t* a;      // From `pack_rows`.
  const int8_t* b;       // From `pack_panel`.
  const int8_t* next_b;  // The panel that comes next, to fetch while this one is used.
  // One row each. The `data` of the last three may be null.
  ByteSource b_zero;
  bool b_is_signed;
  Matrix<const int32_t> offset;
  Source scale, bias;
  Target y;  // Without a scale, it gets the bits of i32.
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
  void (*pack_panel)(ByteSource b, bool is_signed, int64_t depth, int64_t columns, int8_t* to);
  void (*multiply_panel)(const IntegerPanelProduct&, int64_t row_words);

  void (*quantize)(Conversion, Source x, Matrix<uint8_t> y);
  void (*dequantize)(Conversion, ByteSource x, Target y);
  // Of 0 and all of `x`.
  Extremes (*extremes)(const float* x, int64_t count);
  // Casts between i32 and f32, both seen as words. `y` may be `x`.
  void (*to_float)(const float* x, float* y, int64_t count);
  void (*to_integer)(const float* x, float* y, int64_t count);
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_INTEGERS_H_
