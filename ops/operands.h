// The checks that shape rules make of their operands, each with its message.

#ifndef PLAIT_OPS_OPERANDS_H_
#define PLAIT_OPS_OPERANDS_H_

#include <initializer_list>
#include <string_view>

#include "absl/status/statusor.h"
#include "device/error.h"  // IWYU pragma: export
#include "ops/op_context.h"

namespace plait {

struct DTypeClass {
  bool (*contains)(DType);
  std::string_view description;
};

inline constexpr DTypeClass kAnyDType = {[](DType) { return true; }, "any type"};
inline constexpr DTypeClass kFloats = {IsFloat, "a floating-point type"};
inline constexpr DTypeClass kNumbers = {[](DType t) { return IsFloat(t) || IsInteger(t); },
                                        "a numeric type"};
inline constexpr DTypeClass kIntegers = {IsInteger, "an integer type"};
inline constexpr DTypeClass kStrings = {[](DType t) { return t == DType::kString; }, "str"};
inline constexpr DTypeClass kBools = {[](DType t) { return t == DType::kBool; }, "bool"};
inline constexpr DTypeClass kIndices = {
    [](DType t) { return t == DType::kInt64 || t == DType::kInt32; }, "i64 or i32"};

// The dtype that statistics and updates of a floating-point `dtype` are computed in.
inline DType Widened(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

absl::Status CheckDType(const OpContext& op, int i, DTypeClass allowed);
absl::Status CheckSameDType(const OpContext& op, int i, int j);
absl::Status CheckSameType(const OpContext& op, int i, int j);
// The inputs from `first` on share one dtype, which is `allowed`.
absl::Status CheckDTypes(const OpContext& op, DTypeClass allowed, int first = 0);

absl::Status CheckMinRank(const OpContext& op, int i, int rank);
absl::Status CheckShape(const OpContext& op, int i, Dims shape);
// Input `i` is left out, or is one element of an `allowed` dtype.
absl::Status CheckScalar(const OpContext& op, int i, DTypeClass allowed);

// The string attribute `name` is one of `choices`.
absl::Status CheckChoice(const Attributes& attrs, std::string_view name,
                         std::initializer_list<std::string_view> choices);

// The dtype that the int attribute `name` numbers.
absl::StatusOr<DType> DTypeAttr(const OpContext& op, std::string_view name);

// The elements of static input `i`, which must be a list of integers, or one integer.
absl::StatusOr<Shape> StaticInts(const OpContext& op, int i);

}  // namespace plait

#endif  // PLAIT_OPS_OPERANDS_H_
