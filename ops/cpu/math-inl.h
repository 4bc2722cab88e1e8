// Transcendental functions over all of float32. Highway's hold on finite ranges; these add the
// NaNs, the infinities and the rest. Highway includes this once for each instruction set.

#if defined(PLAIT_OPS_CPU_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPS_CPU_MATH_INL_H_
#undef PLAIT_OPS_CPU_MATH_INL_H_
#else
#define PLAIT_OPS_CPU_MATH_INL_H_
#endif

#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::math {

HWY_INLINE Vector Exp(Vector x) { return NanIfNan(x, hn::Exp(kFloats, AtMost(x, Splat(100)))); }

HWY_INLINE Vector Log(Vector x) {
  const Vector infinity = hn::Inf(kFloats);
  const Vector outside =
      hn::IfThenElse(hn::Eq(x, Splat(0)), hn::Neg(infinity),
                     hn::IfThenElse(hn::Eq(x, infinity), infinity, hn::NaN(kFloats)));
  return hn::IfThenElse(hn::And(hn::Gt(x, Splat(0)), hn::Lt(x, infinity)), hn::Log(kFloats, x),
                        outside);
}

HWY_INLINE Vector Tanh(Vector x) { return NanIfNan(x, hn::Tanh(kFloats, x)); }

HWY_INLINE Vector Sigmoid(Vector x) {
  return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x))));
}

// Coefficients come highest power first.
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = Splat(highest);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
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
