// Where the kernels of "plait.IntegerMatMul" find its operands.

#ifndef PLAIT_OPS_CPU_INTEGER_OPERANDS_H_
#define PLAIT_OPS_CPU_INTEGER_OPERANDS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "ops/cpu/planes.h"
#include "ops/cpu/simd_integers.h"
#include "ops/quantization.h"

namespace plait::cpu {

class IntegerOperands {
 public:
  using enum integer_matmul::Input;

  explicit IntegerOperands(const OpContext& op)
      : planes_(PlanesOf(op)),
        b_is_signed_(op.dtype(kB) == DType::kInt8),
        y_dtype_(op.output().dtype) {
    for (int i = 0; i < kInputs; ++i) {
      if (op.has_input(i)) given_.insert(i);
    }
  }

  // Operand `i` is input `i`, and the last is the result. The offset of `b` numbers its matrices.
  const Planes& planes() const { return planes_; }

  // Null if it is left out.
  template <typename T>
  Matrix<const T> InputAt(const KernelArgs& args, int i, int64_t plane, int64_t row,
                          int64_t column) const {
    if (!given_.contains(i)) return {};
    return planes_.Of(i, args.input<T>(i), plane).from(row, column);
  }

  // For the block of the result that begins there.
  IntegerFinish FinishAt(const KernelArgs& args, int64_t plane, int64_t row, int64_t column) const {
    const int64_t stride = planes_.row_stride(kInputs);
    const int64_t first = planes_.Offset(kInputs, plane) + row * stride + column;
    return {.b_zero = InputAt<uint8_t>(args, kBZero, plane, 0, column),
            .b_is_signed = b_is_signed_,
            .offset = InputAt<int32_t>(args, kOffset, plane, 0, column),
            .scale = InputAt<float>(args, kScale, plane, 0, column),
            .bias = InputAt<float>(args, kBias, plane, 0, column),
            .y_scale = InputAt<float>(args, kYScale, plane, 0, 0).data,
            .y_zero = InputAt<uint8_t>(args, kYZero, plane, 0, 0).data,
            .y_is_signed = y_dtype_ == DType::kInt8,
            .y = args.output<uint8_t>() + first * SizeOf(y_dtype_),
            .y_row_stride = stride};
  }

 private:
  static Planes PlanesOf(const OpContext& op) {
    const Shape& shape = op.output().shape;
    Shape stack = integer_matmul::RightShape(op);
    stack.back() = stack.end()[-2] = 1;
    std::vector<Strides> strides = {StridesOver(shape, integer_matmul::LeftShape(op)),
                                    StridesOver(shape, stack)};
    for (int i = kAZero; i < kInputs; ++i) {
      strides.push_back(StridesOver(shape, op.has_input(i) ? op.shape(i) : Shape()));
    }
    strides.push_back(RowMajorStrides(shape));
    return {shape, std::move(strides), kB};
  }

  Planes planes_;
  InputSet given_;
  bool b_is_signed_;
  DType y_dtype_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_INTEGER_OPERANDS_H_
