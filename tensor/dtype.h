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

// Enumerator, C++ type, ONNX's number for it, short name.
#define PLAIT_FOR_EACH_DTYPE(X)   \
  X(kFloat32, float, 1, "f32")    \
  X(kUint8, uint8_t, 2, "u8")     \
  X(kInt8, int8_t, 3, "i8")       \
  X(kUint16, uint16_t, 4, "u16")  \
  X(kInt16, int16_t, 5, "i16")    \
  X(kInt32, int32_t, 6, "i32")    \
  X(kInt64, int64_t, 7, "i64")    \
  X(kBool, bool, 9, "bool")       \
  X(kFloat16, Float16, 10, "f16") \
  X(kFloat64, double, 11, "f64")  \
  X(kUint32, uint32_t, 12, "u32") \
  X(kUint64, uint64_t, 13, "u64") \
  X(kBFloat16, BFloat16, 16, "bf16")

// Numbered as in ONNX, so that an attribute such as Cast's `to` needs no second table.
enum class DType : uint8_t {
#define PLAIT_CASE(id, type, number, name) id = (number),
  PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
};

inline constexpr DType kAllDTypes[] = {
#define PLAIT_CASE(id, type, number, name) DType::id,
    PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
};

// Calls `visitor.template operator()<T>()` with the C++ type of `dtype`.
template <typename Visitor>
constexpr decltype(auto) Visit(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define PLAIT_CASE(id, type, number, name) \
  case DType::id:                          \
    return visitor.template operator()<type>();
    PLAIT_FOR_EACH_DTYPE(PLAIT_CASE)
#undef PLAIT_CASE
  }
  __builtin_unreachable();
}

template <typename T>
constexpr DType DTypeOf() {
#define PLAIT_CASE(id, type, number, name) \
  if constexpr (std::is_same_v<T, type>) { \
    return DType::id;                      \
  } else
  PLAIT_FOR_EACH_DTYPE(PLAIT_CASE) { static_assert(sizeof(T) == 0, "not an element type"); }
#undef PLAIT_CASE
}

constexpr std::optional<DType> DTypeFromNumber(int64_t number) {
  for (DType dtype : kAllDTypes) {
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

constexpr int64_t SizeOf(DType dtype) {
  return Visit(dtype, []<typename T>() -> int64_t { return sizeof(T); });
}

constexpr bool IsFloat(DType dtype) {
  return Visit(dtype, []<typename T>() { return !std::is_integral_v<T>; });
}

constexpr bool IsInteger(DType dtype) { return !IsFloat(dtype) && dtype != DType::kBool; }

}  // namespace plait

#endif  // PLAIT_TENSOR_DTYPE_H_
