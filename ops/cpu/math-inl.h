// Transcendental functions over all of float32, NaNs and infinities included. Highway includes this
// once for each instruction set.

#if defined(PLAIT_OPS_CPU_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPS_CPU_MATH_INL_H_
#undef PLAIT_OPS_CPU_MATH_INL_H_
#else
#define PLAIT_OPS_CPU_MATH_INL_H_
#endif

#include <cmath>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::math {

// Coefficients come highest power first.
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = Splat(highest);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// e^x as 2^n * (1 + fraction), for x up to some hundreds in size. Loops over these functions wait
// on their chain of instructions, so it is kept short.
struct Exponential {
  // Adding this rounds a number to an integer, which is left in the lowest bits.
  static constexpr float kRounder = 0x1.8p23F;

  PLAIT_INLINE explicit Exponential(Vector x)
      : rounded(hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kRounder))) {
    // The logarithm of 2 comes in two parts, of which the first multiplies exactly.
    const Vector r =
        hn::MulAdd(n(), Splat(2.12194440e-4F), hn::MulAdd(n(), Splat(-0.693359375F), x));
    const Vector square = r * r;
    // Fitted for the least relative error in the fraction, which is 1.3e-8.
    const Vector high = Polynomial(r, 1.388251447e-03F, 8.366557442e-03F, 4.166720104e-02F);
    const Vector low = Polynomial(r, 1.666654335e-01F, 4.999999815e-01F);
    fraction = hn::MulAdd(hn::MulAdd(high, square, low), square, r);
  }

  PLAIT_INLINE Vector n() const { return rounded - Splat(kRounder); }

  Vector rounded, fraction;
};

// 2^n, from the low bits of `n + kRounder`. It must be a normal number.
HWY_INLINE Vector PowerOfTwo(Vector rounded) {
  const hn::RebindToUnsigned<decltype(kFloats)> bits;
  return hn::BitCast(kFloats,
                     hn::ShiftLeft<23>(hn::BitCast(bits, rounded)) + hn::BitCast(bits, Splat(1)));
}

HWY_INLINE Vector Exp(Vector x) {
  const Vector least = Splat(-104);
  const Exponential e(AtMost(AtLeast(x, least), Splat(89)));
  // Some processors are very slow to underflow, and masked scores would do it all the time.
  const Vector mantissa = hn::IfThenZeroElse(hn::Le(x, least), Splat(1) + e.fraction);
  if constexpr (HWY_TARGET <= HWY_AVX3) return hn::MulByFloorPow2(mantissa, e.n());
  const Vector half = hn::MulAdd(e.n(), Splat(0.5F), Splat(Exponential::kRounder));
  const Vector other_half = e.rounded - (half - Splat(Exponential::kRounder));
  return mantissa * PowerOfTwo(half) * PowerOfTwo(other_half);
}

HWY_INLINE Vector Log(Vector x) {
  const Vector infinity = hn::Inf(kFloats);
  const Vector outside =
      hn::IfThenElse(hn::Eq(x, Splat(0)), hn::Neg(infinity),
                     hn::IfThenElse(hn::Eq(x, infinity), infinity, hn::NaN(kFloats)));
  return hn::IfThenElse(hn::And(hn::Gt(x, Splat(0)), hn::Lt(x, infinity)), hn::Log(kFloats, x),
                        outside);
}

// In float64, since the error of the logarithm grows with the exponent. The rest is C's table of
// special cases.
HWY_INLINE Vector Pow(Vector base, Vector exponent) {
  const hn::Repartition<double, decltype(kFloats)> doubles;
  const hn::Half<decltype(kFloats)> half;
  const auto raise = [&](auto x, auto y) PLAIT_INLINE {
    const auto power = hn::PromoteTo(doubles, y) * hn::Log(doubles, hn::PromoteTo(doubles, x));
    const auto limit = hn::Set(doubles, 128);
    return hn::DemoteTo(half, hn::Exp(doubles, hn::Clamp(power, hn::Neg(limit), limit)));
  };
  const Vector size = hn::Abs(base);
  const Vector infinity = hn::Inf(kFloats);
  Vector y = hn::Combine(kFloats, raise(hn::UpperHalf(half, size), hn::UpperHalf(half, exponent)),
                         raise(hn::LowerHalf(half, size), hn::LowerHalf(half, exponent)));
  const auto extreme = hn::Or(hn::Eq(size, Splat(0)), hn::Eq(size, infinity));
  const auto vanishes = hn::Xor(hn::Eq(size, Splat(0)), hn::Lt(exponent, Splat(0)));
  y = hn::IfThenElse(extreme, hn::IfThenZeroElse(vanishes, infinity), y);
  y = hn::IfThenElse(hn::Eq(size, Splat(1)), Splat(1), y);

  const auto is_whole = [](Vector x) PLAIT_INLINE { return hn::Eq(hn::Floor(x), x); };
  const auto odd = hn::AndNot(is_whole(exponent * Splat(0.5F)), is_whole(exponent));
  y = hn::IfThenElse(odd, hn::CopySignToAbs(y, base), y);
  const auto complex = hn::AndNot(hn::Or(extreme, is_whole(exponent)), hn::Lt(base, Splat(0)));
  y = hn::IfThenElse(hn::Or(complex, hn::IsEitherNaN(base, exponent)), hn::NaN(kFloats), y);
  return hn::IfThenElse(hn::Or(hn::Eq(base, Splat(1)), hn::Eq(exponent, Splat(0))), Splat(1), y);
}

// `near`, but for the lanes that are too large for Highway to reduce, which go to `exact`.
HWY_INLINE Vector Periodic(Vector x, Vector near, double (*exact)(double)) {
  constexpr float kLargest = 39000;
  if (hn::AllTrue(kFloats, hn::Le(hn::Abs(x), Splat(kLargest)))) return near;
  float angles[kLanes], results[kLanes];
  Whole::Store(x, angles);
  Whole::Store(near, results);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(std::abs(angles[i]) <= kLargest)) results[i] = static_cast<float>(exact(angles[i]));
  }
  return Whole::Load(results);
}

// Highway's loses the sign of zero.
HWY_INLINE Vector Sin(Vector x) {
  return Periodic(x, hn::IfThenElse(hn::Eq(x, Splat(0)), x, hn::Sin(kFloats, x)), ::sin);
}

HWY_INLINE Vector Cos(Vector x) { return Periodic(x, hn::Cos(kFloats, x), ::cos); }

HWY_INLINE Vector Softplus(Vector x) {
  return AtLeast(x, Splat(0)) + hn::Log1p(kFloats, Exp(hn::Neg(hn::Abs(x))));
}

// (e^2x - 1) / (e^2x + 1), up to where that rounds to 1.
HWY_INLINE Vector Tanh(Vector x) {
  const Exponential e(AtMost(hn::Abs(x + x), Splat(20)));
  const Vector power = PowerOfTwo(e.rounded);
  return hn::CopySignToAbs(hn::MulAdd(power, e.fraction, power - Splat(1)) /
                               hn::MulAdd(power, e.fraction, power + Splat(1)),
                           x);
}

HWY_INLINE Vector Sigmoid(Vector x) {
  return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x))));
}

// x * P(x^2) / Q(x^2), fitted for the least relative error up to where erf rounds to 1. In float32
// that error is about 3e-7.
HWY_INLINE Vector Erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector p = Polynomial(square, 2.050086210e-06F, 2.848834406e-04F, 3.765639430e-03F,
                              5.274879325e-02F, 1.904069618e-01F, 1.128379146e+00F);
  const Vector q = Polynomial(square, 3.809174137e-05F, 1.162541350e-03F, 1.496926146e-02F,
                              1.141093206e-01F, 5.020765171e-01F, 1.0F);
  const Vector fitted = AtMost(hn::Div(hn::Mul(size, p), q), Splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(size, Splat(3.92F)), Splat(1), fitted), x);
}

HWY_INLINE Vector Gelu(Vector x) {
  const Vector half = hn::Mul(x, Splat(0.5F));
  return hn::Mul(half, hn::Add(Splat(1), Erf(hn::Mul(x, Splat(1 / std::numbers::sqrt2_v<float>)))));
}

}  // namespace plait::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif  // PLAIT_OPS_CPU_MATH_INL_H_
