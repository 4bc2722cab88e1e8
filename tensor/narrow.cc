#include "tensor/narrow.h"

#include <algorithm>
#include <cmath>

#include "glog/logging.h"

namespace plait {
namespace {

constexpr int kNoCode = -1;

// A code is an element's bits. Those below the sign rise with the magnitude.
struct Layout {
  int mask() const { return (1 << bits) - 1; }
  int sign() const { return is_signed ? 1 << (bits - 1) : 0; }

  DType dtype;
  int bits;
  bool is_signed;
  int mantissa_bits = 0;
  int bias = 0;
  int largest = 0;  // Any code above it is infinity or NaN.
  int infinity = kNoCode;
  int nan = kNoCode;  // The one that conversions give. It may take the place of -0.
};

constexpr Layout kLayouts[] = {
    {DType::kFloat8E4M3FN, 8, true, 3, 7, 0x7e, kNoCode, 0x7f},
    {DType::kFloat8E4M3FNUZ, 8, true, 3, 8, 0x7f, kNoCode, 0x80},
    {DType::kFloat8E5M2, 8, true, 2, 15, 0x7b, 0x7c, 0x7e},
    {DType::kFloat8E5M2FNUZ, 8, true, 2, 16, 0x7f, kNoCode, 0x80},
    {DType::kUint4, 4, false},
    {DType::kInt4, 4, true},
    {DType::kFloat4E2M1, 4, true, 1, 1, 0x7},
    {DType::kFloat8E8M0, 8, false, 0, 127, 0xfe, kNoCode, 0xff},
    {DType::kUint2, 2, false},
    {DType::kInt2, 2, true},
};

const Layout& LayoutOf(DType dtype) {
  CHECK(IsNarrow(dtype)) << Name(dtype);
  return kLayouts[static_cast<int>(dtype) - static_cast<int>(kLayouts[0].dtype)];
}

double FloatOf(const Layout& layout, int code) {
  const int magnitude = code & ~layout.sign();
  const double sign = code == magnitude ? 1 : -1;
  if (magnitude == layout.infinity) return sign * INFINITY;
  if (magnitude > layout.largest || code == layout.nan) return std::copysign(NAN, sign);
  const int one = 1 << layout.mantissa_bits;
  const int exponent = magnitude / one;
  const bool subnormal = exponent == 0 && one > 1;
  return sign * std::ldexp(magnitude % one + (subnormal ? 0 : one),
                           (subnormal ? 1 : exponent) - layout.bias - layout.mantissa_bits);
}

int FloatCode(const Layout& layout, double value, bool saturate) {
  const int sign = std::signbit(value) ? layout.sign() : 0;
  if (std::isnan(value)) return layout.nan == kNoCode ? layout.sign() : layout.nan | sign;
  constexpr double kAboveAll = 0x1p32;
  const double magnitude = std::min(std::abs(value), kAboveAll);
  const int exponent = std::ilogb(std::max(magnitude, 1.0 / (1 << (layout.bias - 1))));
  // The significand's leading 1 adds to the exponent's bits, as does a carry out of rounding.
  const int code =
      ((exponent + layout.bias - 1) << layout.mantissa_bits) +
      static_cast<int>(std::nearbyint(std::ldexp(magnitude, layout.mantissa_bits - exponent)));
  if (code <= layout.largest) return (code | sign) == layout.nan ? 0 : code | sign;
  if (saturate || layout.nan == kNoCode) return layout.largest | sign;
  return (layout.infinity == kNoCode ? layout.nan : layout.infinity) | sign;
}

int PowerOfTwoCode(const Layout& layout, double value, Narrowing narrowing) {
  const double magnitude = std::abs(value);
  if (std::isnan(magnitude)) return layout.nan;
  const double held = std::clamp(magnitude, FloatOf(layout, 0), FloatOf(layout, layout.largest));
  if (held != magnitude && !narrowing.saturate) return layout.nan;
  const int exponent = std::ilogb(held);
  const double significand = std::ldexp(held, -exponent);
  const bool up = (narrowing.mode == Narrowing::Mode::kUp && significand > 1) ||
                  (narrowing.mode == Narrowing::Mode::kNearest && significand >= 1.5);
  return exponent + layout.bias + (up ? 1 : 0);
}

}  // namespace

int BitsOf(DType dtype) {
  return IsNarrow(dtype) ? LayoutOf(dtype).bits : static_cast<int>(8 * SizeOf(dtype));
}

double FromNarrow(DType dtype, uint8_t element) {
  const Layout& layout = LayoutOf(dtype);
  const int code = element & layout.mask();
  return IsNarrowInteger(dtype) ? (code ^ layout.sign()) - layout.sign() : FloatOf(layout, code);
}

uint8_t ToNarrow(DType dtype, double value, Narrowing narrowing) {
  const Layout& layout = LayoutOf(dtype);
  if (IsNarrowInteger(dtype)) {
    // The low bits of any larger double are 0.
    return std::abs(value) < 0x1p62 ? static_cast<int64_t>(value) & layout.mask() : 0;
  }
  return layout.mantissa_bits == 0 ? PowerOfTwoCode(layout, value, narrowing)
                                   : FloatCode(layout, value, narrowing.saturate);
}

NarrowRange RangeOf(DType dtype) {
  const Layout& layout = LayoutOf(dtype);
  if (IsNarrowInteger(dtype)) {
    return {static_cast<double>(-layout.sign()),
            static_cast<double>(layout.mask() - layout.sign())};
  }
  const double highest = FloatOf(layout, layout.largest);
  return {layout.is_signed ? -highest : FloatOf(layout, 0), highest};
}

}  // namespace plait
