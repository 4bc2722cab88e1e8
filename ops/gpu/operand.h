// Where an array will be when a kernel runs.

#ifndef PLAIT_OPS_GPU_OPERAND_H_
#define PLAIT_OPS_GPU_OPERAND_H_

#include <cstdint>

#include "ops/op_context.h"

namespace plait::gpu {

struct Operand {
  enum class Kind : uint8_t { kInput, kOutput, kScratch, kWeights, kFaultWord };

  // The same array, from element number `first` on.
  Operand From(int64_t first) const { return {kind, dtype, index, offset + first * SizeOf(dtype)}; }

  // The same array as unsigned integers, for kernels that only move elements.
  Operand AsBits() const {
    const int64_t size = SizeOf(dtype);
    const DType bits = size == 1   ? DType::kUint8
                       : size == 2 ? DType::kUint16
                       : size == 4 ? DType::kUint32
                                   : DType::kUint64;
    return {kind, bits, index, offset};
  }

  Kind kind;
  DType dtype;
  int index = 0;       // Among those of its kind.
  int64_t offset = 0;  // In bytes.
};

inline Operand Input(const OpContext& op, int i) { return {Operand::Kind::kInput, op.dtype(i), i}; }

inline Operand Output(const OpContext& op, int i = 0) {
  return {Operand::Kind::kOutput, op.output(i).dtype, i};
}

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_OPERAND_H_
