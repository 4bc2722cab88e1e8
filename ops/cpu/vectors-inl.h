// What the vector loops share. Highway includes this once for each instruction set.

#if defined(PLAIT_OPS_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPS_CPU_VECTORS_INL_H_
#undef PLAIT_OPS_CPU_VECTORS_INL_H_
#else
#define PLAIT_OPS_CPU_VECTORS_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "ops/cpu/simd.h"

// The widest version of an exported function that the processor runs, or the baseline one.
#define PLAIT_DISPATCH(portable, Name) \
  ((portable) ? HWY_STATIC_DISPATCH(Name) : *HWY_DYNAMIC_POINTER(Name))

// Defines `Select##Name`, which calls the `Fill##Name` of the chosen instruction set.
#define PLAIT_DEFINE_SELECTOR(Name) \
  HWY_EXPORT(Fill##Name);           \
  void Select##Name(Simd& simd, bool portable) { PLAIT_DISPATCH(portable, Fill##Name)(simd); }

#define PLAIT_UNROLL _Pragma("GCC unroll 32")
#define PLAIT_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Vector = hn::VFromD<hn::ScalableTag<float>>;

HWY_INLINE Vector Splat(float x) { return hn::Set(kFloats, x); }

// Two ways to reach memory, so that the body of a loop is written once for both.
struct Whole {
  PLAIT_INLINE static Vector Load(const float* from) { return hn::LoadU(kFloats, from); }
  PLAIT_INLINE static Vector LoadOr(Vector /*rest*/, const float* from) { return Load(from); }
  PLAIT_INLINE static void Store(Vector v, float* to) { hn::StoreU(v, kFloats, to); }
  PLAIT_INLINE static Vector ZeroRest(Vector v) { return v; }
};
struct Partial {
  PLAIT_INLINE Vector Load(const float* from) const { return hn::LoadN(kFloats, from, lanes); }
  PLAIT_INLINE Vector LoadOr(Vector rest, const float* from) const {
    return hn::LoadNOr(rest, kFloats, from, lanes);
  }
  PLAIT_INLINE void Store(Vector v, float* to) const { hn::StoreN(v, kFloats, to, lanes); }
  PLAIT_INLINE Vector ZeroRest(Vector v) const {
    return hn::IfThenElseZero(hn::FirstN(kFloats, lanes), v);
  }
  int64_t lanes;
};

// The same two ways, for lanes of another type.
template <typename Tag>
HWY_INLINE auto LoadAs(Tag tag, const hn::TFromD<Tag>* from, Whole /*access*/) {
  return hn::LoadU(tag, from);
}
template <typename Tag>
HWY_INLINE auto LoadAs(Tag tag, const hn::TFromD<Tag>* from, Partial access) {
  return hn::LoadN(tag, from, access.lanes);
}

template <typename Tag>
HWY_INLINE void StoreAs(hn::VFromD<Tag> v, Tag tag, hn::TFromD<Tag>* to, Whole /*access*/) {
  hn::StoreU(v, tag, to);
}
template <typename Tag>
HWY_INLINE void StoreAs(hn::VFromD<Tag> v, Tag tag, hn::TFromD<Tag>* to, Partial access) {
  hn::StoreN(v, tag, to, access.lanes);
}

// Calls `body(index, access)` for each vector of `count` elements.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (i < count) body(i, Partial{count - i});
}

// These pass on a NaN in `x`, as x86's instructions do with their second operand.
static_assert(HWY_ARCH_X86);
HWY_INLINE Vector AtLeast(Vector x, Vector low) { return hn::Max(low, x); }
HWY_INLINE Vector AtMost(Vector x, Vector high) { return hn::Min(high, x); }

HWY_INLINE Vector NanIfNan(Vector x, Vector otherwise) {
  return hn::IfThenElse(hn::IsNaN(x), x, otherwise);
}
HWY_INLINE Vector Maximum(Vector a, Vector b) { return NanIfNan(b, AtLeast(a, b)); }
HWY_INLINE Vector Minimum(Vector a, Vector b) { return NanIfNan(b, AtMost(a, b)); }

// Applies `finish` to a block of results that begins at [row, column], and stores it. The last
// vector of each row goes through `last`.
template <int kRows, int kVectors, typename Access>
HWY_INLINE void FinishAndStore(Vector (&block)[kRows][kVectors], const Finish* finish, int64_t row,
                               int64_t column, Target y, Access last) {
  const auto for_each = [&](auto body) PLAIT_INLINE {
    PLAIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      PLAIT_UNROLL
      for (int v = 0; v + 1 < kVectors; ++v)
        body(block[r][v], row + r, column + v * kLanes, Whole());
      body(block[r][kVectors - 1], row + r, column + (kVectors - 1) * kLanes, last);
    }
  };
  if (finish != nullptr) {
    if (const float* bias = finish->bias) {
      for_each([&](Vector& x, int64_t, int64_t c, auto access)
                   PLAIT_INLINE { x = hn::Add(x, access.Load(bias + c)); });
    }
    if (const float* residual = finish->residual) {
      for_each([&, stride = finish->residual_stride](Vector& x, int64_t r, int64_t c, auto access)
                   PLAIT_INLINE { x = hn::Add(x, access.Load(residual + r * stride + c)); });
    }
    for_each([low = Splat(finish->low), high = Splat(finish->high)](Vector& x, auto...)
                 PLAIT_INLINE { x = AtMost(AtLeast(x, low), high); });
  }
  for_each([&](Vector& x, int64_t r, int64_t c, auto access)
               PLAIT_INLINE { access.Store(x, y.data + r * y.row_stride + c); });
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PLAIT_OPS_CPU_VECTORS_INL_H_
