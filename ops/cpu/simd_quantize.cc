#include "ops/cpu/simd_quantize.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_quantize.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// Calls `body(row, column, access, scale, zero)` for each vector.
template <typename Body>
HWY_INLINE void ForEachScale(const Conversion& c, Body body) {
  const auto zero_at = [&](int64_t row, int64_t column, auto access) PLAIT_INLINE {
    return Real(LoadColumns(c.zero.from(row, 0), column, access), c.is_signed);
  };
  for (int64_t row = 0; row < c.rows; ++row) {
    const Vector first_zero = zero_at(row, 0, Partial{1});
    ForEachVector(c.columns, [&](int64_t column, auto access) PLAIT_INLINE {
      body(row, column, access, LoadColumns(c.scale.from(row, 0), column, access),
           c.zero.column_stride == 0 ? first_zero : zero_at(row, column, access));
    });
  }
}

void Quantize(Conversion shared, Source x, Matrix<uint8_t> y) {
  const Conversion c = shared;  // A copy, which no store can alias.
  const Quantizer quantizer(c.is_signed);
  ForEachScale(c, [=](int64_t row, int64_t column, auto access, Vector scale,
                      Vector zero) PLAIT_INLINE {
    quantizer.Store(access.Load(x.at(row, 0) + column), scale, zero, y.at(row, 0) + column, access);
  });
}

void Dequantize(Conversion shared, ByteSource x, Target y) {
  const Conversion c = shared;
  ForEachScale(c, [=](int64_t row, int64_t column, auto access, Vector scale,
                      Vector zero) PLAIT_INLINE {
    const auto bytes = LoadAs(kByteForEachWord, x.at(row, 0) + column, access);
    access.Store(hn::Mul(hn::Sub(Real(bytes, c.is_signed), zero), scale), y.at(row, 0) + column);
  });
}

Extremes FindExtremes(const float* x, int64_t count) {
  Vector low = Splat(0);
  Vector high = Splat(0);
  auto nan = hn::MaskFalse(kFloats);
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    const Vector v = access.Load(x + i);
    low = hn::Min(low, v);
    high = hn::Max(high, v);
    nan = hn::Or(nan, hn::IsNaN(v));
  });
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (!hn::AllFalse(kFloats, nan)) return {kNan, kNan};
  return {hn::ReduceMin(kFloats, low), hn::ReduceMax(kFloats, high)};
}

QuantizeSimd QuantizeLoops() { return {Quantize, Dequantize, FindExtremes}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(QuantizeLoops);

QuantizeSimd QuantizeSimd::Select(bool portable) {
  return PLAIT_DISPATCH(portable, QuantizeLoops)();
}

}  // namespace plait::cpu
#endif
