// Conversions between real numbers and quantized ones.

#include "ops/quantization.h"

#include <string_view>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "tensor/narrow.h"

namespace plait {
namespace {

bool IsQuantized(DType dtype) {
  return IsInteger(dtype) ? SizeOf(dtype) <= 2 : IsNarrow(dtype) && dtype != DType::kFloat8E8M0;
}

constexpr DTypeClass kQuantizable = {[](DType t) { return IsFloat(t) || t == DType::kInt32; },
                                     "a floating-point type or i32"};
constexpr DTypeClass kDequantizable = {[](DType t) { return IsQuantized(t) || t == DType::kInt32; },
                                       "a quantized type or i32"};
constexpr DTypeClass kDivisors = {
    [](DType t) { return kQuantizable.contains(t) || t == DType::kFloat8E8M0; },
    "a floating-point type, f8e8m0 or i32"};
constexpr DTypeClass kFactors = {[](DType t) { return IsFloat(t) || t == DType::kFloat8E8M0; },
                                 "a floating-point type or f8e8m0"};

// The dtype that the attribute `name` numbers, where 0 stands for `otherwise`.
absl::StatusOr<DType> DTypeAttrOr(const OpContext& op, std::string_view name, DType otherwise) {
  return op.attrs.Int(name) == 0 ? otherwise : DTypeAttr(op, name);
}

bool HasOneScale(const OpContext& op) {
  return op.type(1).rank() <= 1 && op.type(1).elements() == 1;
}

// There is a scale and a zero point for the whole input, for each position on `axis`, or for each
// block along it.
absl::Status CheckGranularity(const OpContext& op) {
  const int64_t block = op.attrs.Int("block_size");
  if (block < 0) return Invalid("block_size cannot be negative, but is ", block);
  if (HasOneScale(op)) return CheckScalar(op, 2, kAnyDType);
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  const int64_t size = op.shape(0)[axis];
  Shape expected = {size};
  if (block > 0) {
    expected = op.shape(0);
    expected[axis] = size / block + (size % block != 0 ? 1 : 0);
  }
  RETURN_IF_ERROR(CheckShape(op, 1, expected));
  return op.has_input(2) ? CheckShape(op, 2, expected) : absl::OkStatus();
}

// Emits the elementwise `type` on `x`, `scale` and `zero`, which are shaped as the inputs of `op`,
// after making the last two broadcast over the first. Without a zero point, `zero` is a scalar.
Value ApplyScales(OpBuilder& b, const OpContext& op, std::string_view type, Values operands,
                  const Attributes& attrs = {}) {
  const Dims shape = op.shape(0);
  const auto arrange = [&](auto change) {
    for (int i = 1; i < op.num_inputs(); ++i) operands[i] = change(operands[i]);
  };
  const auto reshape = [&](Dims to) { arrange([&](Value v) { return b.Reshape(v, to); }); };
  const int64_t block = op.attrs.Int("block_size");
  if (HasOneScale(op)) {
    reshape({});
  } else if (const int axis = *AxisOf(op); block == 0) {
    Shape column(shape.size() - axis, 1);
    column[0] = shape[axis];
    reshape(column);
  } else if (shape[axis] % block == 0) {
    const int64_t blocks = NumElements(Dims(op.shape(1)).first(axis + 1));
    const int64_t inner = NumElements(shape.subspan(axis + 1));
    operands[0] = b.Reshape(operands[0], {blocks, block, inner});
    reshape({blocks, 1, inner});
  } else {
    const Value owners = b.Op("Div", {Iota(b, shape[axis]), b.IntList({block})});
    arrange([&](Value v) { return b.Op("Gather", {v, owners}, {{"axis", axis}}); });
  }
  return b.Reshape(b.Op(type, operands, attrs), shape);
}

// The dtype of QuantizeLinear's division.
absl::StatusOr<DType> PrecisionOf(const OpContext& op) {
  const DType widened = op.dtype(1) == DType::kInt32 ? DType::kFloat64 : DType::kFloat32;
  return DTypeAttrOr(op, "precision", IsFloat(op.dtype(1)) ? op.dtype(1) : widened);
}

absl::StatusOr<Types> InferQuantizeLinear(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kQuantizable));
  RETURN_IF_ERROR(CheckDType(op, 1, kDivisors));
  RETURN_IF_ERROR(CheckGranularity(op));
  ASSIGN_OR_RETURN(const DType precision, PrecisionOf(op));
  if (!IsFloat(precision)) return Invalid("it cannot divide with precision ", Name(precision));
  ASSIGN_OR_RETURN(const DType to,
                   DTypeAttrOr(op, "output_dtype", op.has_input(2) ? op.dtype(2) : DType::kUint8));
  if (op.has_input(2) && op.dtype(2) != to) {
    return Invalid("output_dtype is ", Name(to), ", but ", op.Describe(2));
  }
  if (!IsQuantized(to)) return Invalid("it cannot quantize to ", Name(to));
  return Types{{to, op.shape(0)}};
}

Values DecomposeQuantizeLinear(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType to = op.output().dtype;
  if (op.output().elements() == 0) return {b.Cast(call.input(0), to)};
  const DType precision = *PrecisionOf(op);
  // Adding -0 changes no float.
  const Value zero = op.has_input(2) ? call.input(2) : ScalarOf(b, to, -0.0F);
  return {ApplyScales(b, op, "plait.Quantize",
                      {b.Cast(call.input(0), precision), b.Cast(call.input(1), precision), zero},
                      {{"saturate", op.attrs.Int("saturate")}})};
}

absl::StatusOr<Types> InferDequantizeLinear(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kDequantizable));
  RETURN_IF_ERROR(CheckDType(op, 1, kFactors));
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
  }
  RETURN_IF_ERROR(CheckGranularity(op));
  ASSIGN_OR_RETURN(const DType to, DTypeAttrOr(op, "output_dtype", op.dtype(1)));
  if (!IsFloat(to)) return Invalid("output_dtype must be a floating-point type, not ", Name(to));
  return Types{{to, op.shape(0)}};
}

Values DecomposeDequantizeLinear(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType to = op.output().dtype;
  if (op.output().elements() == 0) return {b.Cast(call.input(0), to)};
  const Value scale = b.Cast(call.input(1), Widened(to));
  const Value zero = op.has_input(2) ? call.input(2) : ScalarOf(b, op.dtype(0), 0);
  return {b.Cast(ApplyScales(b, op, "plait.Dequantize", {call.input(0), scale, zero}), to)};
}

absl::StatusOr<Types> InferDynamicQuantize(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, {[](DType t) { return t == DType::kFloat32; }, "f32"}));
  return Types{{DType::kUint8, op.shape(0)}, {DType::kFloat32, {}}, {DType::kUint8, {}}};
}

Values DecomposeDynamicQuantize(OpBuilder& b, const OpContext& /*op*/, const OpCall& call) {
  const Value x = call.input(0);
  const Value low = b.With("Min", b.Op("ReduceMin", {x}, {{"keepdims", 0}}), 0);
  const Value high = b.With("Max", b.Op("ReduceMax", {x}, {{"keepdims", 0}}), 0);
  const Value step = b.With("Div", b.Op("Sub", {high, low}), 255);
  const Value scale = b.Op("Where", {b.Op("Equal", {low, high}), b.ScalarLike(1, x), step});
  const Value zero =
      b.Op("plait.Quantize", {b.Op("Neg", {low}), scale, ScalarOf(b, DType::kUint8, 0)});
  return {b.Op("plait.Quantize", {x, scale, zero}), scale, zero};
}

Values DecomposeQuantize(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType to = op.dtype(2);
  const DType wide = Widened(op.dtype(0));
  const Value ratio = b.Cast(b.Op("Div", {call.input(0), call.input(1)}), wide);
  const Value zero = b.Cast(call.input(2), wide);
  if (IsNarrowFloat(to)) {
    return {b.Op("Cast", {b.Op("Add", {ratio, zero})},
                 op.attrs.With({{"to", static_cast<int64_t>(to)}}))};
  }
  Value level = b.Op("Add", {b.Op("Round", {ratio}), zero});
  // Cast saturates only the plain integers.
  if (IsNarrow(to)) {
    level = b.With("Min", b.With("Max", level, RangeOf(to).lowest), RangeOf(to).highest);
  }
  return {b.Cast(level, to)};
}

Values DecomposeDequantize(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto real = [&](int i) { return b.Cast(call.input(i), op.dtype(1)); };
  return {b.Op("Mul", {b.Op("Sub", {real(0), real(2)}), call.input(1)})};
}

// The result has the shape of input 0 and the dtype of input `kTyped`.
template <int kTyped>
Types InferConversion(const OpContext& op) {
  return {{op.dtype(kTyped), op.shape(0)}};
}

Cost CostOfConversion(const OpContext& op) {
  constexpr double kFlopsPerElement = 16;
  return CostWithFlops(op, kFlopsPerElement * static_cast<double>(op.output().elements()));
}

}  // namespace

void RegisterQuantizationOps(std::vector<OpDef>& ops) {
  const Attributes granularity = {{"axis", 1}, {"block_size", 0}, {"output_dtype", 0}};
  ops.push_back({.name = "QuantizeLinear",
                 .inputs = {2, 3},
                 .attrs = granularity.With({{"precision", 0}, {"saturate", 1}}),
                 .any_dtype = true,
                 .infer = InferQuantizeLinear,
                 .decompose = DecomposeQuantizeLinear,
                 .stops_gradient = true});
  ops.push_back({.name = "DequantizeLinear",
                 .inputs = {2, 3},
                 .attrs = granularity,
                 .any_dtype = true,
                 .infer = InferDequantizeLinear,
                 .decompose = DecomposeDequantizeLinear});
  ops.push_back({.name = "DynamicQuantizeLinear",
                 .outputs = {3},
                 .infer = InferDynamicQuantize,
                 .decompose = DecomposeDynamicQuantize,
                 .cost = CostOfConversion});

  ops.push_back({.name = "plait.Quantize",
                 .inputs = {3},
                 .attrs = {{"saturate", 1}},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferConversion<2>,
                 .decompose = DecomposeQuantize,
                 .stops_gradient = true,
                 .cost = CostOfConversion});
  ops.push_back({.name = "plait.Dequantize",
                 .inputs = {3},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferConversion<1>,
                 .decompose = DecomposeDequantize,
                 .cost = CostOfConversion});
}

}  // namespace plait
