// The element types, and the way from one to its C++ type.

#ifndef PLAIT_TENSOR_DTYPE_H_
#define PLAIT_TENSOR_DTYPE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace plait {

using Float16 = _Float16;
using BFloat16 = __bf16;

// Each row is an enumerator, a C++ type, ONNX's number for it, and a short name.

// The plain types, which kernels compute with.
#define PLAIT_FOR_EACH_PLAIN_DTYPE(X) \
  X(kFloat32, float, 1, "f32")        \
  X(kUint8, uint8_t, 2, "u8")         \
  X(kInt8, int8_t, 3, "i8")           \
  X(kUint16, uint16_t, 4, "u16")      \
  X(kInt16, int16_t, 5, "i16")        \
  X(kInt32, int32_t, 6, "i32")        \
  X(kInt64, int64_t, 7, "i64")        \
  X(kBool, bool, 9, "bool")           \
  X(kFloat16, Float16, 10, "f16")     \
  X(kFloat64, double, 11, "f64")      \
  X(kUint32, uint32_t, 12, "u32")     \
  X(kUint64, uint64_t, 13, "u64")     \
  X(kBFloat16, BFloat16, 16, "bf16")

// Those that are only moved and converted. One of under 8 bits takes the low bits of a byte, as in
// ml_dtypes. A string's characters belong to the owner of the tensor's buffer.
#define PLAIT_FOR_EACH_STORED_DTYPE(X)          \
  X(kString, std::string_view, 8, "str")        \
  X(kComplex64, float[2], 14, "c64")            \
  X(kComplex128, double[2], 15, "c128")         \
  X(kFloat8E4M3FN, uint8_t, 17, "f8e4m3fn")     \
  X(kFloat8E4M3FNUZ, uint8_t, 18, "f8e4m3fnuz") \
  X(kFloat8E5M2, uint8_t, 19, "f8e5m2")         \
  X(kFloat8E5M2FNUZ, uint8_t, 20, "f8e5m2fnuz") \
  X(kUint4, uint8_t, 21, "u4")                  \
  X(kInt4, uint8_t, 22, "i4")                   \
  X(kFloat4E2M1, uint8_t, 23, "f4e2m1")         \
  X(kFloat8E8M0, uint8_t, 24, "f8e8m0")         \
  X(kUint2, uint8_t, 25, "u2")                  \
  X(kInt2, uint8_t, 26, "i2")

// What marks the values that ONNX does not count as tensors. See tensor/sequence.h and
// tensor/sparse.h.
#define PLAIT_FOR_EACH_MARK(X)         \
  X(kSparse, char, 253, "sparse")      \
  X(kSequence, void*, 254, "sequence") \
  X(kAbsent, char, 255, "absent")

#define PLAIT_FOR_EACH_ELEMENT_DTYPE(X) PLAIT_FOR_EACH_PLAIN_DTYPE(X) PLAIT_FOR_EACH_STORED_DTYPE(X)
#define PLAIT_FOR_EACH_DTYPE(X) PLAIT_FOR_EACH_ELEMENT_DTYPE(X) PLAIT_FOR_EACH_MARK(X)

// Numbered as in ONNX, so that an attribute such as Cast's `to` needs no second table.
enum class DType : uint8_t {
#define PLAIT_CASE(id, type, number, name) id = (number),
  PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
};

#define PLAIT_CASE(id, type, number, name) DType::id,
inline constexpr DType kPlainDTypes[] = {PLAIT_FOR_EACH_PLAIN_DTYPE(PLAIT_CASE)};
inline constexpr DType kElementDTypes[] = {PLAIT_FOR_EACH_ELEMENT_DTYPE(PLAIT_CASE)};
#undef PLAIT_CASE

constexpr bool IsPlain(DType dtype) {
  return dtype <= DType::kUint64 ? dtype != DType::kString : dtype == DType::kBFloat16;
}

// The floats of 8 bits or fewer, and the integers of fewer.
constexpr bool IsNarrow(DType dtype) {
  return DType::kFloat8E4M3FN <= dtype && dtype <= DType::kInt2;
}

constexpr bool IsElement(DType dtype) { return dtype < DType::kSparse; }

// Calls `visitor.template operator()<T>()` with the C++ type of a plain `dtype`.
template <typename Visitor>
constexpr decltype(auto) Visit(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define PLAIT_CASE(id, type, number, name) \
  case DType::id:                          \
    return visitor.template operator()<type>();
    PLAIT_FOR_EACH_PLAIN_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
    default:
      __builtin_trap();
  }
}

// Of a plain type, or of a string.
template <typename T>
constexpr DType DTypeOf() {
#define PLAIT_CASE(id, type, number, name) \
  if constexpr (std::is_same_v<T, type>) { \
    return DType::id;                      \
  } else
  PLAIT_FOR_EACH_PLAIN_DTYPE(PLAIT_CASE) {
    static_assert(std::is_same_v<T, std::string_view>, "not an element type");
    return DType::kString;
  }
#undef PLAIT_CASE
}

constexpr std::optional<DType> DTypeFromNumber(int64_t number) {
  for (DType dtype : kElementDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  return std::nullopt;
}

// "f32", "i64", "bool".
constexpr std::string_view Name(DType dtype) {
  switch (dtype) {
#define PLAIT_CASE(id, type, number, name) \
  case DType::id:                          \
    return name;
    PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
  }
  __builtin_unreachable();
}

// In memory: 1, 2, 4, 8 or 16. The positions of a sparse tensor take none.
constexpr int64_t SizeOf(DType dtype) {
  if (dtype == DType::kSparse) return 0;
  switch (dtype) {
#define PLAIT_CASE(id, type, number, name) \
  case DType::id:                          \
    return sizeof(type);
    PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)  // NOLINT(bugprone-branch-clone)
#undef PLAIT_CASE
  }
  __builtin_unreachable();
}

// These two hold for plain types only.
constexpr bool IsFloat(DType dtype) {
  return IsPlain(dtype) && Visit(dtype, []<typename T>() { return !std::is_integral_v<T>; });
}
constexpr bool IsInteger(DType dtype) {
  return IsPlain(dtype) && !IsFloat(dtype) && dtype != DType::kBool;
}

}  // namespace plait

#endif  // PLAIT_TENSOR_DTYPE_H_
