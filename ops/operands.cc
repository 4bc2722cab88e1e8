#include "ops/operands.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace plait {

absl::Status CheckDType(const OpContext& op, int i, DTypeClass allowed) {
  if (allowed.contains(op.dtype(i))) return absl::OkStatus();
  return Invalid("expected ", allowed.description, ", but ", op.Describe(i));
}

absl::Status CheckSameDType(const OpContext& op, int i, int j) {
  if (op.dtype(i) == op.dtype(j)) return absl::OkStatus();
  return Invalid("element types differ: ", op.Describe(i), ", ", op.Describe(j));
}

absl::Status CheckSameType(const OpContext& op, int i, int j) {
  if (op.type(i) == op.type(j)) return absl::OkStatus();
  return Invalid("expected the same dtype and shape: ", op.Describe(i), ", ", op.Describe(j));
}

absl::Status CheckDTypes(const OpContext& op, DTypeClass allowed, int first) {
  for (int i = first + 1; i < op.num_inputs(); ++i) {
    if (op.has_input(i)) {
      RETURN_IF_ERROR(CheckSameDType(op, first, i));
    }
  }
  return CheckDType(op, first, allowed);
}

absl::Status CheckMinRank(const OpContext& op, int i, int rank) {
  if (op.type(i).rank() >= rank) return absl::OkStatus();
  return Invalid("expected rank ", rank, " or more, but ", op.Describe(i));
}

absl::Status CheckShape(const OpContext& op, int i, Dims shape) {
  if (Dims(op.shape(i)) == shape) return absl::OkStatus();
  return Invalid("expected shape ", ToString(shape), ", but ", op.Describe(i));
}

absl::Status CheckScalar(const OpContext& op, int i, DTypeClass allowed) {
  if (!op.has_input(i)) return absl::OkStatus();
  if (op.type(i).elements() != 1) return Invalid("expected one element, but ", op.Describe(i));
  return CheckDType(op, i, allowed);
}

absl::Status CheckChoice(const Attributes& attrs, std::string_view name,
                         std::initializer_list<std::string_view> choices) {
  const std::string& value = attrs.String(name);
  if (std::ranges::find(choices, value) != choices.end()) return absl::OkStatus();
  return Invalid("unknown ", name, " \"", value, "\": expected one of ",
                 absl::StrJoin(choices, ", "));
}

absl::StatusOr<DType> DTypeAttr(const OpContext& op, std::string_view name) {
  const int64_t number = op.attrs.Int(name);
  if (const std::optional<DType> dtype = DTypeFromNumber(number)) return *dtype;
  return Unsupported("attribute \"", name, "\" names element type ", number,
                     ", which is not supported");
}

absl::StatusOr<Shape> StaticInts(const OpContext& op, int i) {
  if (!kIndices.contains(op.dtype(i)) || op.type(i).rank() > 1) {
    return Invalid("expected a list of i64 or i32, but ", op.Describe(i));
  }
  const Tensor& list = *op.constant(i);
  const auto widen = [](auto values) { return Shape(values.begin(), values.end()); };
  return list.dtype() == DType::kInt64 ? widen(list.span<const int64_t>())
                                       : widen(list.span<const int32_t>());
}

}  // namespace plait
