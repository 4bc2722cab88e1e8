// Plain loops, which the compiler turns into vectors of whatever widths their types need. Only the
// 16-bit floats, which it has no vectors of, are left to Highway.

#include "ops/cpu/simd_typed.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_typed.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// A file or a foreign array may hold any byte where a bool should be.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// A bool is read as a byte of 0 or 1, since the compiler makes no vectors of some uses of a bool.
template <typename T>
HWY_INLINE Stored<T> Read(Stored<T> x) {
  return std::is_same_v<T, bool> && x > 1 ? 1 : x;
}

template <typename F, typename Y, typename... X>
HWY_INLINE void MapTyped(Stored<Y>* y, int64_t count, const Stored<X>*... x) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Y>(F()(Read<X>(x[i])...));
}

template <typename F, typename Y, typename... X>
bool Map(const void* const* x, void* y, int64_t count) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    MapTyped<F, Y, X...>(static_cast<Stored<Y>*>(y), count,
                         static_cast<const Stored<X>*>(x[kIndex])...);
  }(std::index_sequence_for<X...>());
  return true;
}

template <typename T>
HWY_INLINE auto Wrap(T x) {
  return static_cast<std::make_unsigned_t<T>>(x);
}

// The least value divided by -1 must not trap.
template <typename T, bool kModulo>
bool Divide(const void* const* x, void* y, int64_t count) {
  const auto* dividends = static_cast<const T*>(x[0]);
  const auto* divisors = static_cast<const T*>(x[1]);
  for (int64_t i = 0; i < count; ++i) {
    const T a = dividends[i];
    const T b = divisors[i];
    if (b == 0) return false;
    if constexpr (kModulo) {
      const T rest = b == -1 ? 0 : a % b;
      static_cast<T*>(y)[i] = rest + b * ((rest != 0) & ((rest ^ b) < 0));
    } else {
      static_cast<T*>(y)[i] = b == -1 ? static_cast<T>(-Wrap(a)) : a / b;
    }
  }
  return true;
}

template <typename To>
struct Convert {
  template <typename From>
  HWY_INLINE To operator()(From x) const {
    if constexpr (std::is_floating_point_v<From> && IsInteger(DTypeOf<To>())) {
      using Limits = std::numeric_limits<To>;
      constexpr auto kLeast = static_cast<From>(Limits::min());
      constexpr auto kMost = static_cast<From>(Limits::max());
      const auto inside = static_cast<To>(x > kLeast && x < kMost ? x : 0);
      return x >= kMost ? Limits::max() : x <= kLeast ? Limits::min() : inside;
    } else {
      return static_cast<To>(x);
    }
  }
};

constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalfBits;
constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
using HalfBits = hn::VFromD<decltype(kHalfBits)>;

HWY_INLINE Vector FromF16(HalfBits x) {
  const Vector y = hn::PromoteTo(kFloats, hn::BitCast(kHalves, x));
#if HWY_TARGET == HWY_SSE2
  // Without F16C, Highway takes infinities and NaNs for numbers past the largest.
  const Vector infinity = Splat(std::numeric_limits<float>::infinity());
  return hn::Or(y, hn::IfThenElseZero(hn::Ge(hn::Abs(y), Splat(0x1p16F)), infinity));
#else
  return y;
#endif
}
HWY_INLINE HalfBits ToF16(Vector x) { return hn::BitCast(kHalfBits, hn::DemoteTo(kHalves, x)); }

HWY_INLINE Vector FromBf16(HalfBits x) {
  constexpr hn::RebindToUnsigned<decltype(kFloats)> kBits;
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kBits, x)));
}
HWY_INLINE HalfBits ToBf16(Vector x) {
  constexpr hn::Rebind<hwy::bfloat16_t, decltype(kFloats)> kBrainHalves;
  return hn::BitCast(kHalfBits, hn::DemoteTo(kBrainHalves, x));
}

template <typename From, typename To, auto kCast>
bool CastVectors(const void* const* x, void* y, int64_t count) {
  const auto* from = static_cast<const From*>(*x);
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    const auto given = LoadAs(hn::Rebind<From, decltype(kFloats)>(), from + i, access);
    StoreAs(kCast(given), hn::Rebind<To, decltype(kFloats)>(), static_cast<To*>(y) + i, access);
  });
  return true;
}

// Calls `find.operator()<T>()` if `dtype` is one of `Types`.
template <typename... Types, typename Find>
auto Among(DType dtype, Find find) {
  std::common_type_t<decltype(find.template operator()<Types>())...> found = nullptr;
  ((found = dtype == DTypeOf<Types>() ? find.template operator()<Types>() : found), ...);
  return found;
}

template <typename Find>
MapLoop AmongCastTypes(DType dtype, Find find) {
  return Among<float, double, int32_t, int64_t, uint8_t, bool>(dtype, find);
}

MapLoop FindCast(DType from, DType to) {
  using enum DType;
  if (from == kFloat16 && to == kFloat32) return CastVectors<uint16_t, float, FromF16>;
  if (from == kBFloat16 && to == kFloat32) return CastVectors<uint16_t, float, FromBf16>;
  if (from == kFloat32 && to == kFloat16) return CastVectors<float, uint16_t, ToF16>;
  if (from == kFloat32 && to == kBFloat16) return CastVectors<float, uint16_t, ToBf16>;
  return AmongCastTypes(from, [to]<typename X>() {
    return AmongCastTypes(to, []<typename Y>() -> MapLoop { return Map<Convert<Y>, Y, X>; });
  });
}

MapLoop Named(std::string_view op,
              std::initializer_list<std::pair<std::string_view, MapLoop>> loops) {
  for (const auto& [name, loop] : loops) {
    if (name == op) return loop;
  }
  return nullptr;
}

// The loop of a formula, given the types of its result and its operands.
template <typename... Types, typename F>
MapLoop Loop(F /*formula*/) {
  return Map<F, Types...>;
}

constexpr auto kChoose = [](bool condition, auto a, auto b) { return condition ? a : b; };

template <typename T>
MapLoop FindComparison(std::string_view op) {
  return Named(op, {{"Equal", Loop<bool, T, T>([](T a, T b) { return a == b; })},
                    {"Less", Loop<bool, T, T>([](T a, T b) { return a < b; })},
                    {"LessOrEqual", Loop<bool, T, T>([](T a, T b) { return a <= b; })},
                    {"Greater", Loop<bool, T, T>([](T a, T b) { return a > b; })},
                    {"GreaterOrEqual", Loop<bool, T, T>([](T a, T b) { return a >= b; })}});
}

template <typename T>
MapLoop FindArithmetic(std::string_view op) {
  return Named(op, {{"Add", Loop<T, T, T>([](T a, T b) { return Wrap(a) + Wrap(b); })},
                    {"Sub", Loop<T, T, T>([](T a, T b) { return Wrap(a) - Wrap(b); })},
                    {"Mul", Loop<T, T, T>([](T a, T b) { return Wrap(a) * Wrap(b); })},
                    {"Div", Divide<T, false>},
                    {"Mod", Divide<T, true>},
                    {"Max", Loop<T, T, T>([](T a, T b) { return a > b ? a : b; })},
                    {"Min", Loop<T, T, T>([](T a, T b) { return a < b ? a : b; })},
                    {"Neg", Loop<T, T>([](T x) { return -Wrap(x); })},
                    {"Abs", Loop<T, T>([](T x) { return x < 0 ? -Wrap(x) : Wrap(x); })},
                    {"BitwiseAnd", Loop<T, T, T>([](T a, T b) { return a & b; })},
                    {"BitwiseOr", Loop<T, T, T>([](T a, T b) { return a | b; })},
                    {"BitwiseXor", Loop<T, T, T>([](T a, T b) { return a ^ b; })},
                    {"BitwiseNot", Loop<T, T>([](T x) { return ~x; })},
                    {"Where", Loop<T, bool, T, T>(kChoose)}});
}

MapLoop FindFloat64Arithmetic(std::string_view op) {
  using T = double;
  return Named(op, {{"Add", Loop<T, T, T>([](T a, T b) { return a + b; })},
                    {"Sub", Loop<T, T, T>([](T a, T b) { return a - b; })},
                    {"Mul", Loop<T, T, T>([](T a, T b) { return a * b; })},
                    {"Div", Loop<T, T, T>([](T a, T b) { return a / b; })},
                    {"Where", Loop<T, bool, T, T>(kChoose)}});
}

MapLoop FindFloatTest(std::string_view op) {
  return Named(op, {{"IsNaN", Loop<bool, float>([](float x) { return std::isnan(x); })},
                    {"IsInf", Loop<bool, float>([](float x) { return std::isinf(x); })}});
}

MapLoop FindLogic(std::string_view op) {
  return Named(op, {{"And", Loop<bool, bool, bool>([](bool a, bool b) { return a && b; })},
                    {"Or", Loop<bool, bool, bool>([](bool a, bool b) { return a || b; })},
                    {"Xor", Loop<bool, bool, bool>([](bool a, bool b) { return a != b; })},
                    {"Equal", Loop<bool, bool, bool>([](bool a, bool b) { return a == b; })},
                    {"Not", Loop<bool, bool>([](bool x) { return !x; })},
                    {"Where", Loop<bool, bool, bool, bool>(kChoose)}});
}

MapLoop FindMap(std::string_view op, DType operand, DType result) {
  if (op == "Cast") return FindCast(operand, result);
  if (operand == DType::kBool) return FindLogic(op);
  if (result == DType::kBool) {
    const MapLoop test = operand == DType::kFloat32 ? FindFloatTest(op) : nullptr;
    if (test != nullptr) return test;
    return Among<float, double, int32_t, int64_t>(
        operand, [op]<typename T>() { return FindComparison<T>(op); });
  }
  if (operand == DType::kFloat64) return FindFloat64Arithmetic(op);
  return Among<int32_t, int64_t>(operand, [op]<typename T>() { return FindArithmetic<T>(op); });
}

template <typename T>
void SumDown(const RunningSum& sum) {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  constexpr int64_t kBlockColumns = 512;
  const auto step = [exclusive = sum.exclusive](Total& total, T x) {
    const Total before = total;
    total += static_cast<Total>(x);
    return static_cast<T>(exclusive ? before : total);
  };
  const int64_t rows = sum.rows;
  const int64_t stride = sum.row_stride;
  for (int64_t first = 0; first < sum.columns; first += kBlockColumns) {
    const T* x = static_cast<const T*>(sum.x) + first;
    T* y = static_cast<T*>(sum.y) + first;
    const int64_t columns = std::min(kBlockColumns, sum.columns - first);
    if (columns == 1) {
      Total total = 0;
      for (int64_t row = 0; row < rows; ++row) y[row * stride] = step(total, x[row * stride]);
      continue;
    }
    Total totals[kBlockColumns];
    std::fill_n(totals, columns, 0);
    for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) {
        y[row * stride + i] = step(totals[i], x[row * stride + i]);
      }
    }
  }
}

RunningSumLoop FindRunningSum(DType dtype) {
  return Among<float, int32_t, int64_t>(dtype,
                                        []<typename T>() -> RunningSumLoop { return SumDown<T>; });
}

void FillTyped(TypedSimd& simd) { simd = {FindMap, FindRunningSum}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(FillTyped);

TypedSimd TypedSimd::Select(bool portable) {
  TypedSimd simd{};
  PLAIT_DISPATCH(portable, FillTyped)(simd);
  return simd;
}

}  // namespace plait::cpu
#endif
