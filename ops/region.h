// A fused elementwise computation, as plain data: a short list of instructions over registers.

#ifndef PLAIT_OPS_REGION_H_
#define PLAIT_OPS_REGION_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "ops/op_builder.h"
#include "ops/op_context.h"
#include "ops/scalar_op.h"

namespace plait {

int ArityOf(ScalarOp op);

// Whether passes fuse ops of this dtype: float32 anywhere, and the 16-bit floats on a device.
inline bool IsFusible(DType dtype, Place place) {
  return dtype == DType::kFloat32 || (IsFloat(dtype) && SizeOf(dtype) == 2 && !place.is_host());
}

// The instruction that does what `op` does, if there is one. Its operands then have one fusible
// dtype, but for the result of a comparison and the condition of Where, which are bool.
std::optional<ScalarOp> AsScalarOp(const OpContext& op);

// Registers 0 to `inputs - 1` hold the inputs, and each instruction defines the next one. The
// result is the last register. Every register is float32: a truth value is 1 or 0, and narrower
// operands are rounded only once, at the end.
struct Region {
  // One instruction, on as many inputs as it has operands.
  static Region Of(ScalarOp op);

  // Reads what `ToString` wrote.
  static Region Parse(std::string_view text, int inputs);
  // "Add(0,1) Relu(2)".
  std::string ToString() const;
  // For people, with a name for each input: "Relu(Add(x, b))". A result that is read more than once
  // is numbered: "$1 = Add(x, b); Mul($1, Sigmoid($1))".
  std::string Formula(absl::Span<const std::string> input_names) const;

  int registers() const { return inputs + static_cast<int>(code.size()); }
  double FlopsPerElement() const;

  // Writes the region out as ordinary ops on `operands`, and returns its result as a `dtype`.
  Value Emit(OpBuilder& builder, absl::Span<const Value> operands, DType dtype) const;

  int inputs = 0;
  absl::InlinedVector<Instruction, 8> code;
};

// The region that a "plait.Elementwise", or an op that `AsScalarOp` takes, computes from its
// inputs.
std::optional<Region> AsRegion(const OpContext& op);

// What a "plait.MatMul" or "plait.Conv" does to its product. The product is the region's input 0,
// and the op's inputs from 2 on are the rest.
Region EpilogueOf(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_REGION_H_
