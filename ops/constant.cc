// Ops whose results are known before the run.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/functional/overload.h"
#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Values> ExpandConstant(OpBuilder& b, const OpCall& call) {
  if (call.attrs.all().size() != 1) {
    return Invalid("expected one attribute with the value, but there are ",
                   call.attrs.all().size());
  }
  const auto to_tensor =
      absl::Overload{[](int64_t number) { return Tensor::Scalar(number); },
                     [](float number) { return Tensor::Scalar(number); },
                     [](const Ints& list) { return Tensor::Vector<int64_t>(list); },
                     [](const Floats& list) { return Tensor::Vector<float>(list); },
                     [](const Tensor& tensor) { return tensor; },
                     [](const std::string& text) { return Tensor::Scalar<std::string_view>(text); },
                     [](const Strings& list) {
                       const std::vector<std::string_view> views(list.begin(), list.end());
                       return Tensor::Vector<std::string_view>(views);
                     }};
  return Values{b.Constant(std::visit(to_tensor, call.attrs.all()[0].value))};
}

absl::StatusOr<const Tensor*> OneValue(const OpContext& op) {
  const Tensor& value = op.attrs.TensorValue("value");
  if (value.elements() == 1) return &value;
  return Invalid("attribute \"value\" must have one element, but is ", value.type().ToString());
}

absl::StatusOr<Types> InferConstantOfShape(const OpContext& op) {
  ASSIGN_OR_RETURN(const Tensor* value, OneValue(op));
  ASSIGN_OR_RETURN(Shape shape, StaticInts(op, 0));
  return Types{{value->dtype(), std::move(shape)}};
}

absl::StatusOr<Types> InferScalarLike(const OpContext& op) {
  ASSIGN_OR_RETURN(const Tensor* value, OneValue(op));
  const double number = value->ToDoubles()[0];
  if (!IsFloat(op.dtype(0)) && std::trunc(number) != number) {
    return Invalid("the factor ", number, " needs a floating-point type, but ", op.Describe(0));
  }
  return Types{{op.dtype(0), {}}};
}

absl::StatusOr<Types> InferRange(const OpContext& op) {
  constexpr DTypeClass kAllowed = {
      [](DType t) { return IsFloat(t) || kIndices.contains(t) || t == DType::kInt16; },
      "a floating-point type, i16, i32 or i64"};
  RETURN_IF_ERROR(CheckDTypes(op, kAllowed));
  for (int i = 0; i < 3; ++i) RETURN_IF_ERROR(CheckScalar(op, i, kAllowed));
  // The kernel computes in f64, which serves for either.
  const std::optional<DType> stash = DTypeFromNumber(op.attrs.Int("stash_type"));
  if (IsFloat(op.dtype(0)) && SizeOf(op.dtype(0)) == 2 && stash != DType::kFloat32 &&
      stash != DType::kFloat64) {
    return Unsupported("stash_type must be 1 (f32) or 11 (f64), not ", op.attrs.Int("stash_type"));
  }
  const auto real = [&](int i) { return op.constant(i)->ToDoubles()[0]; };
  const auto whole = [&](int i) -> __int128 { return op.constant(i)->ToInts()[0]; };
  if (real(2) == 0) return Invalid("the step is zero");

  double count = std::ceil((real(1) - real(0)) / real(2));
  if (!IsFloat(op.dtype(0))) {
    const __int128 step = whole(2);
    const __int128 steps = (whole(1) - whole(0) + step - (step > 0 ? 1 : -1)) / step;
    count = static_cast<double>(steps);
  }
  if (!(count < 0x1p53)) {
    return Invalid("there are too many steps of ", real(2), " from ", real(0), " to ", real(1));
  }
  return Types{{op.dtype(0), {static_cast<int64_t>(std::max(count, 0.0))}}};
}

}  // namespace

void RegisterConstantOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Constant",
                 .inputs = {0},
                 .attrs = {{"sparse_value", Tensor()},
                           {"value", Tensor()},
                           {"value_float", 0.0F},
                           {"value_floats", Floats()},
                           {"value_int", 0},
                           {"value_ints", Ints()},
                           {"value_string", ""},
                           {"value_strings", Strings()}},
                 .optional_attrs = {"sparse_value", "value", "value_float", "value_floats",
                                    "value_int", "value_ints", "value_string", "value_strings"},
                 .expand = ExpandConstant});
  ops.push_back({.name = "ConstantOfShape",
                 .attrs = {{"value", Tensor::Scalar(0.0F)}},
                 .static_inputs = {0},
                 .any_dtype = true,
                 .infer = InferConstantOfShape});
  ops.push_back({.name = "Range",
                 .inputs = {3},
                 .attrs = {{"stash_type", 1}},
                 .static_inputs = {0, 1, 2},
                 .infer = InferRange});
  // `value`, as a scalar with the dtype of the input. Unlike CastLike, it refuses to drop a
  // fraction.
  ops.push_back({.name = "plait.ScalarLike",
                 .attrs = {{"value", Tensor()}},
                 .required_attrs = {"value"},
                 .type_only_inputs = {0},
                 .infer = InferScalarLike});
}

}  // namespace plait
