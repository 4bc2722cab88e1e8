// The vector loops between float32 and quantized bytes, on the terms of simd.h. All instruction
// sets give the reference tier's bits.

#ifndef PLAIT_OPS_CPU_SIMD_QUANTIZE_H_
#define PLAIT_OPS_CPU_SIMD_QUANTIZE_H_

#include <cstdint>

#include "ops/cpu/simd.h"

namespace plait::cpu {

// Of u8 or of i8. In the loops on bytes, every matrix has a column stride of 0 or 1.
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

struct QuantizeSimd {
  // The best table that the processor runs, or with `portable` the baseline one.
  static QuantizeSimd Select(bool portable);

  void (*quantize)(Conversion, Source x, Matrix<uint8_t> y);
  void (*dequantize)(Conversion, ByteSource x, Target y);
  // Of 0 and all of `x`.
  Extremes (*extremes)(const float* x, int64_t count);
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_QUANTIZE_H_
