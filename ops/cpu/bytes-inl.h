// Quantized bytes, one to each 32-bit lane. Highway includes this once for each instruction set.

#if defined(PLAIT_OPS_CPU_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPS_CPU_BYTES_INL_H_
#undef PLAIT_OPS_CPU_BYTES_INL_H_
#else
#define PLAIT_OPS_CPU_BYTES_INL_H_
#endif

#include <cstdint>

#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int32_t> kWords;
inline constexpr hn::ScalableTag<uint32_t> kBits;
inline constexpr hn::Rebind<uint8_t, decltype(kWords)> kByteForEachWord;
using Words = hn::VFromD<decltype(kWords)>;

HWY_INLINE Words SplatWord(int32_t x) { return hn::Set(kWords, x); }

// What turns a byte into a u8, by exclusive or.
constexpr uint8_t Flip(bool is_signed) { return is_signed ? 0x80 : 0; }

// One vector of the first row of `m`.
template <typename T, typename Access>
HWY_INLINE auto LoadColumns(Matrix<const T> m, int64_t column, Access access) {
  const hn::Rebind<T, decltype(kWords)> tag;
  return m.column_stride == 0 ? hn::Set(tag, *m.data) : LoadAs(tag, m.data + column, access);
}

// Each byte as a u8 or as an i8, flipped if it was the other, or as the number that it is.
template <typename Bytes>
HWY_INLINE Words Unsigned(Bytes bytes, bool is_signed) {
  return hn::Xor(hn::PromoteTo(kWords, bytes), SplatWord(Flip(is_signed)));
}
template <typename Bytes>
HWY_INLINE Words Signed(Bytes bytes, bool is_signed) {
  return hn::Sub(Unsigned(bytes, is_signed), SplatWord(128));
}
template <typename Bytes>
HWY_INLINE Vector Real(Bytes bytes, bool is_signed) {
  return hn::ConvertTo(kFloats, hn::Sub(Unsigned(bytes, is_signed), SplatWord(Flip(is_signed))));
}

HWY_INLINE Vector ZeroIfNan(Vector x) { return hn::IfThenZeroElse(hn::IsNaN(x), x); }

class Quantizer {
 public:
  PLAIT_INLINE explicit Quantizer(bool is_signed)
      : lowest_(Splat(is_signed ? -128 : 0)), highest_(Splat(is_signed ? 127 : 255)) {}

  template <typename Access>
  PLAIT_INLINE void Store(Vector x, Vector scale, Vector zero, uint8_t* to, Access access) const {
    const Vector level = ZeroIfNan(hn::Add(hn::Round(hn::Div(x, scale)), zero));
    const Words word = hn::ConvertInRangeTo(kWords, hn::Clamp(level, lowest_, highest_));
    StoreAs(hn::TruncateTo(kByteForEachWord, hn::BitCast(kBits, word)), kByteForEachWord, to,
            access);
  }

 private:
  Vector lowest_, highest_;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PLAIT_OPS_CPU_BYTES_INL_H_
