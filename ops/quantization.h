// The ops that ONNX's quantized ones come down to. All their operands broadcast.
//
//   plait.Quantize(x, scale, zero)    saturate(round(x / scale) + zero), in the dtype of `zero`. It
//                                     divides in the dtype that `x` and `scale` share
//   plait.Dequantize(x, scale, zero)  (x - zero) * scale, in the f32 or f64 of `scale`
//   plait.IntegerMatMul(a, b, a_zero, b_zero, offset, scale, bias)
//
// The last gives the i32 `(a - a_zero) (b - b_zero) + offset`, which wraps, or with a `scale` the
// f32 `that * scale + bias`, rounded after each step. `a` and `b` are stacks of u8 or i8 matrices.
// `a_zero` has at most one number for each row of `a`, and the rest one for each column of `b`.
// The last three are optional. If the attribute `filters` is set, `b` is laid out as a Conv's
// weights: [..., columns, channels, taps], where row `tap * channels + channel` is meant.

#ifndef PLAIT_OPS_QUANTIZATION_H_
#define PLAIT_OPS_QUANTIZATION_H_

#include "ops/op_builder.h"
#include "ops/op_context.h"

namespace plait {

constexpr bool IsByte(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

// A scalar of any numeric dtype.
inline Value ScalarOf(OpBuilder& b, DType dtype, float value) {
  return b.Cast(b.Constant(Tensor::Scalar(value)), dtype);
}

namespace integer_matmul {

enum Input : uint8_t { kA, kB, kAZero, kBZero, kOffset, kScale, kBias, kInputs };

// The shape of `b` as a stack of matrices.
Shape RightShape(const OpContext& op);

// Whether an operand of this shape has at most one number for each column of `b`.
bool IsPerColumn(const OpContext& op, Dims shape);

}  // namespace integer_matmul
}  // namespace plait

#endif  // PLAIT_OPS_QUANTIZATION_H_
