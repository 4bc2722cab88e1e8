// The ops that ONNX's quantized ones come down to. All their operands broadcast.
//
//   plait.Quantize(x, scale, zero)    saturate(round(x / scale) + zero), in the dtype of `zero`. It
//                                     divides in the dtype that `x` and `scale` share
//   plait.Dequantize(x, scale, zero)  (x - zero) * scale, in the f32 or f64 of `scale`
//   plait.IntegerMatMul(a, b, a_zero, b_zero, offset, scale, bias, y_scale, y_zero)
//
// The last gives the i32 `(a - a_zero) (b - b_zero) + offset`, which wraps, or with a `scale` the
// f32 `that * scale + bias`, rounded after each step. `a` and `b` are stacks of u8 or i8 matrices.
// `a_zero` has at most one number for each row of `a`, and the rest one for each column of `b`.
// With the scalars `y_scale` and `y_zero`, the f32 is quantized. Those from `offset` on are
// optional.
//
// If the attribute `filters` is set, `b` is laid out as a Conv's weights: [..., columns, channels,
// taps], where row `tap * channels + channel` is meant. With the window of a "plait.Patches", `a`
// is a channels-last image padded with the scalar `a_zero`, and its patches are meant. If
// `depthwise` is set besides, `b` is [1, channels, 1, taps], and each column sees only its channel.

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

inline constexpr int64_t kMostDepthwiseTaps = 64;

// Whether a "plait.IntegerMatMul" with `depthwise` may stand for this convolution.
inline bool IsSmallDepthwise(Dims filters, int64_t groups) {
  return groups > 1 && filters[0] == groups && filters[1] == 1 && filters.size() <= 4 &&
         NumElements(filters.subspan(2)) <= kMostDepthwiseTaps;
}

// Other groups of few channels make poor matrices, and the host's f32 Conv is faster.
inline bool ConvolvesWellInIntegers(Dims filters, int64_t groups) {
  return groups == 1 || filters[1] >= 16 || IsSmallDepthwise(filters, groups);
}

namespace integer_matmul {

enum Input : uint8_t { kA, kB, kAZero, kBZero, kOffset, kScale, kBias, kYScale, kYZero, kInputs };

inline bool HasWindow(const OpContext& op) { return !op.attrs.IntList("image").empty(); }

// The shapes of `a` and `b` as stacks of matrices.
Shape LeftShape(const OpContext& op);
Shape RightShape(const OpContext& op);

// Whether an operand of this shape has at most one number for each column of `b`.
bool IsPerColumn(const OpContext& op, Dims shape);

}  // namespace integer_matmul
}  // namespace plait

#endif  // PLAIT_OPS_QUANTIZATION_H_
