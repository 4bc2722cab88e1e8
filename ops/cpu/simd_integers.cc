// The product takes `a` as u8 and `b` as i8, as VNNI does. Flipping the top bit of a byte and of
// its zero point turns one type into the other, and keeps their difference. Zero points come last:
//
//   sum (a - za)(b - zb) = sum ab - za * sum b - zb * sum (a - za)
//
// Without VNNI the bytes are widened to 16 bits, since the older instruction for bytes saturates.

#include "ops/cpu/simd_integers.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_integers.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32_t> kWords;
constexpr hn::ScalableTag<uint32_t> kBits;
constexpr hn::Rebind<uint8_t, decltype(kWords)> kByteForEachWord;
using Words = hn::VFromD<decltype(kWords)>;

HWY_INLINE Words SplatWord(int32_t x) { return hn::Set(kWords, x); }

// What turns a byte into a u8, by exclusive or.
constexpr uint8_t Flip(bool is_signed) { return is_signed ? 0x80 : 0; }

template <typename Tag>
HWY_INLINE auto LoadAs(Tag tag, const hn::TFromD<Tag>* from, Whole /*access*/) {
  return hn::LoadU(tag, from);
}
template <typename Tag>
HWY_INLINE auto LoadAs(Tag tag, const hn::TFromD<Tag>* from, Partial access) {
  return hn::LoadN(tag, from, access.lanes);
}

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

// A word of a packed row holds one step of the depth, and so does each lane of a panel.
#if HWY_TARGET <= HWY_AVX3_DL
using LeftLane = uint8_t;
using RightLane = int8_t;
#else
using LeftLane = int16_t;
using RightLane = int16_t;
#endif
constexpr int64_t kStepDepth = 4 / sizeof(LeftLane);
constexpr int64_t kStepBytes = kStepDepth * kLanes;
constexpr hn::ScalableTag<LeftLane> kLeft;
constexpr hn::ScalableTag<RightLane> kRight;
constexpr hn::Rebind<uint8_t, decltype(kLeft)> kLeftBytes;
constexpr hn::Rebind<int8_t, decltype(kRight)> kRightBytes;
using Right = hn::VFromD<decltype(kRight)>;

template <typename Tag, typename Bytes>
HWY_INLINE auto Widen(Tag tag, Bytes bytes) {
  if constexpr (sizeof(hn::TFromD<Tag>) == 1) {
    return bytes;
  } else {
    return hn::PromoteTo(tag, bytes);
  }
}

HWY_INLINE Words AddStep(Words a, Right b, Words sums) {
#if HWY_TARGET <= HWY_AVX3_DL
  sums = hn::SumOfMulQuadAccumulate(kWords, hn::BitCast(kLeft, a), b, sums);
#else
  sums = hn::Add(sums, hn::WidenMulPairwiseAdd(kWords, hn::BitCast(kLeft, a), b));
#endif
  // Otherwise GCC keeps each sum twice, under two vector types, and runs out of registers.
  asm("" : "+v"(sums.raw));
  return sums;
}

// A packed row begins with a vector's room for these.
enum RowHeader : uint8_t { kRowZero, kRowSum };

void PackRows(ByteSource a, ByteSource zero, bool is_signed, int64_t rows, int64_t depth,
              int32_t* to, int64_t row_words) {
  const auto flip = hn::Set(kLeftBytes, Flip(is_signed));
  for (int64_t row = 0; row < rows; ++row, to += row_words) {
    const uint8_t* from = a.at(row, 0);
    Words sums = SplatWord(0);
    for (int64_t k = 0; k < depth; k += kStepBytes) {
      const auto bytes = k + kStepBytes <= depth
                             ? hn::LoadU(kLeftBytes, from + k)
                             : hn::LoadNOr(flip, kLeftBytes, from + k, depth - k);
      const Words words = hn::BitCast(kWords, Widen(kLeft, hn::Xor(bytes, flip)));
      hn::StoreU(words, kWords, to + kLanes + k / kStepDepth);
      sums = AddStep(words, hn::Set(kRight, 1), sums);
    }
    to[kRowZero] = *zero.at(row, 0) ^ Flip(is_signed);
    to[kRowSum] =
        static_cast<int32_t>(hn::ReduceSum(kBits, hn::BitCast(kBits, sums)) - depth * to[kRowZero]);
  }
}

// A panel is the sum of each column, and then a row of vectors for each step.
void PackPanel(ByteSource b, bool is_signed, int64_t depth, int64_t columns, int8_t* to) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
    int8_t* step = to + width * 4 + column * kStepDepth;
    Words sums = SplatWord(0);
    for (int64_t k = 0; k < depth; k += kStepDepth, step += width * kStepDepth) {
      Words lanes = SplatWord(0);
      for (int i = 0; i < kStepDepth && k + i < depth; ++i) {
        const Words row = Signed(LoadAs(kByteForEachWord, b.at(k + i, column), access), is_signed);
        sums = hn::Add(sums, row);
        lanes = hn::Or(lanes, hn::ShiftLeftSame(hn::And(row, SplatWord(0xFF)), 8 * i));
      }
#if HWY_TARGET <= HWY_AVX3_DL
      hn::StoreU(hn::BitCast(kRightBytes, lanes), kRightBytes, step);
#else
      const auto pairs = hn::TruncateTo(hn::Rebind<uint16_t, decltype(kBits)>(),
                                        hn::BitCast(kBits, lanes));
      hn::StoreU(hn::BitCast(kRightBytes, pairs), kRightBytes, step);
#endif
    }
    hn::StoreU(sums, kWords, reinterpret_cast<int32_t*>(to) + column);
  });
}

// A tile's sums, one step of the panel, a broadcast and a product must fit in the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int kTileRows = HWY_REGISTERS >= 32 ? 6 : 5;

struct Tile {
  const int32_t* a;
  int64_t row_words;
  const int8_t* b;
  int64_t steps;
  const int8_t* ahead;  // To fetch, a cache line for each step.
  Words sums[kTileRows][kPanelVectors];
};

template <int kRows, int kVectors>
void MultiplyTile(Tile& tile) {
  Words sums[kRows][kVectors];
  PLAIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = SplatWord(0);
  }
  const int8_t* b = tile.b;
  int64_t step = 0;
  do {
    __builtin_prefetch(tile.ahead + step * std::min<int64_t>(64, kStepBytes), 0, 2);
    Right columns[kVectors];
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v, b += kStepBytes) {
      columns[v] = Widen(kRight, hn::LoadU(kRightBytes, b));
    }
    PLAIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factors = SplatWord(tile.a[r * tile.row_words + step]);
      PLAIT_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = AddStep(factors, columns[v], sums[r][v]);
    }
  } while (++step < tile.steps);
  PLAIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) tile.sums[r][v] = sums[r][v];
  }
}

// What the results in one vector of columns need besides their sums.
struct ColumnTerms {
  Words sum, zero, offset;
  Vector scale, bias;
};

HWY_INLINE ColumnTerms TermsAt(const IntegerPanelProduct& p, int64_t column, Partial access) {
  return {hn::LoadU(kWords, reinterpret_cast<const int32_t*>(p.b) + column),
          Signed(LoadColumns(p.b_zero, column, access), p.b_is_signed),
          p.offset.data != nullptr ? LoadColumns(p.offset, column, access) : SplatWord(0),
          p.scale.data != nullptr ? LoadColumns(p.scale, column, access) : Splat(1),
          // Adding -0 changes no float.
          p.bias.data != nullptr ? LoadColumns(p.bias, column, access) : Splat(-0.0F)};
}

void FinishTile(const Tile& tile, const ColumnTerms* terms, bool scaled, Target y, int64_t rows,
                int64_t columns) {
  for (int64_t r = 0; r < rows; ++r) {
    const int32_t* header = tile.a + r * tile.row_words - kLanes;
    const Words zero = SplatWord(header[kRowZero]);
    const Words sum = SplatWord(header[kRowSum]);
    ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
      const ColumnTerms& t = terms[column / kLanes];
      const Words excess = hn::Add(hn::Mul(zero, t.sum), hn::Mul(sum, t.zero));
      const Words exact = hn::Sub(hn::Add(tile.sums[r][column / kLanes], t.offset), excess);
      access.Store(scaled ? hn::Add(hn::Mul(hn::ConvertTo(kFloats, exact), t.scale), t.bias)
                          : hn::BitCast(kFloats, exact),
                   y.data + r * y.row_stride + column);
    });
  }
}

void MultiplyPanel(const IntegerPanelProduct& p, int64_t row_words) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplyTile<kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
  }(std::make_integer_sequence<int, kTileRows * kPanelVectors>());

  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  ColumnTerms terms[kPanelVectors];
  for (int64_t v = 0; v < vectors; ++v) {
    terms[v] = TermsAt(p, v * kLanes, {std::min(kLanes, p.columns - v * kLanes)});
  }
  Tile tile;
  tile.row_words = row_words;
  tile.b = p.b + vectors * kLanes * 4;
  tile.steps = (p.depth + kStepDepth - 1) / kStepDepth;
  // Tiles of even height, the first of which share the fetching of the next panel.
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int64_t height = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  for (int64_t i = 0, row = 0; i < tiles; ++i) {
    const int64_t rows = height + (i < taller ? 1 : 0);
    tile.a = p.a + row * row_words + kLanes;
    tile.ahead = i < vectors ? p.next_b + i * tile.steps * kStepBytes : p.b;
    kTiles[(vectors - 1) * kTileRows + rows - 1](tile);
    FinishTile(tile, terms, p.scale.data != nullptr, p.y.from(row, 0), rows, p.columns);
    row += rows;
  }
}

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

HWY_INLINE Vector ZeroIfNan(Vector x) { return hn::IfThenZeroElse(hn::IsNaN(x), x); }

void Quantize(Conversion shared, Source x, Matrix<uint8_t> y) {
  const Conversion c = shared;  // A copy, which no store can alias.
  const Vector lowest = Splat(c.is_signed ? -128 : 0);
  const Vector highest = Splat(c.is_signed ? 127 : 255);
  ForEachScale(
      c, [=](int64_t row, int64_t column, auto access, Vector scale, Vector zero) PLAIT_INLINE {
        const Vector ratio = hn::Div(access.Load(x.at(row, 0) + column), scale);
        const Vector level = hn::Clamp(ZeroIfNan(hn::Add(hn::Round(ratio), zero)), lowest, highest);
        const auto bytes = hn::TruncateTo(kByteForEachWord,
                                          hn::BitCast(kBits, hn::ConvertInRangeTo(kWords, level)));
        if constexpr (std::is_same_v<decltype(access), Whole>) {
          hn::StoreU(bytes, kByteForEachWord, y.at(row, 0) + column);
        } else {
          hn::StoreN(bytes, kByteForEachWord, y.at(row, 0) + column, access.lanes);
        }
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

void ToFloat(const float* x, float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    access.Store(hn::ConvertTo(kFloats, hn::BitCast(kWords, access.Load(x + i))), y + i);
  });
}

void ToInteger(const float* x, float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    const Words saturated = hn::ConvertTo(kWords, ZeroIfNan(access.Load(x + i)));
    access.Store(hn::BitCast(kFloats, saturated), y + i);
  });
}

void FillIntegers(IntegerSimd& simd) {
  simd = {.lanes = kLanes,
          .step_depth = kStepDepth,
          .panel_columns = kPanelVectors * kLanes,
          .pack_rows = PackRows,
          .pack_panel = PackPanel,
          .multiply_panel = MultiplyPanel,
          .quantize = Quantize,
          .dequantize = Dequantize,
          .extremes = FindExtremes,
          .to_float = ToFloat,
          .to_integer = ToInteger};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(FillIntegers);

IntegerSimd IntegerSimd::Select(bool portable) {
  IntegerSimd simd{};
  (portable ? HWY_STATIC_DISPATCH(FillIntegers) : *HWY_DYNAMIC_POINTER(FillIntegers))(simd);
  return simd;
}

}  // namespace plait::cpu
#endif
