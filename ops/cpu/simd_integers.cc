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

template <typename Tag>
HWY_INLINE void StoreAs(hn::VFromD<Tag> v, Tag tag, hn::TFromD<Tag>* to, Whole /*access*/) {
  hn::StoreU(v, tag, to);
}
template <typename Tag>
HWY_INLINE void StoreAs(hn::VFromD<Tag> v, Tag tag, hn::TFromD<Tag>* to, Partial access) {
  hn::StoreN(v, tag, to, access.lanes);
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

void CopyBytes(ByteSource from, Matrix<uint8_t> to, int64_t rows, int64_t columns) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int64_t kWidth = hn::MaxLanes(kBytes);
  const auto copy = [&](int64_t column, auto access) PLAIT_INLINE {
    for (int64_t row = 0; row < rows; ++row) {
      const auto bytes = from.column_stride == 0 ? hn::Set(kBytes, *from.data)
                                                 : LoadAs(kBytes, from.at(row, 0) + column, access);
      StoreAs(bytes, kBytes, to.at(row, 0) + column, access);
    }
  };
  int64_t column = 0;
  for (; column + kWidth <= columns; column += kWidth) copy(column, Whole());
  if (column < columns) copy(column, Partial{columns - column});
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
  Words zero, offset;
  Vector scale, bias;
};

template <typename Access>
HWY_INLINE ColumnTerms TermsAt(const IntegerFinish& f, int64_t column, Access access) {
  return {Signed(LoadColumns(f.b_zero, column, access), f.b_is_signed),
          f.offset.data != nullptr ? LoadColumns(f.offset, column, access) : SplatWord(0),
          f.scale.data != nullptr ? LoadColumns(f.scale, column, access) : Splat(1),
          // Adding -0 changes no float.
          f.bias.data != nullptr ? LoadColumns(f.bias, column, access) : Splat(-0.0F)};
}

// Calls `body(store)`, where `store(sums, terms, row, column, access)` finishes one vector.
template <typename Body>
HWY_INLINE void WithStore(const IntegerFinish& f, Body body) {
  const int64_t stride = f.y_row_stride;
  const auto scaled = [](Words sums, const ColumnTerms& t) PLAIT_INLINE {
    return hn::Add(hn::Mul(hn::ConvertTo(kFloats, hn::Add(sums, t.offset)), t.scale), t.bias);
  };
  if (f.y_scale != nullptr) {
    const Quantizer quantizer(f.y_is_signed);
    const Vector scale = Splat(*f.y_scale);
    const Vector zero = Real(hn::Set(kByteForEachWord, *f.y_zero), f.y_is_signed);
    auto* y = static_cast<uint8_t*>(f.y);
    body([&](Words sums, const ColumnTerms& t, int64_t row, int64_t column, auto access)
             PLAIT_INLINE {
               quantizer.Store(scaled(sums, t), scale, zero, y + row * stride + column, access);
             });
  } else {
    const bool has_scale = f.scale.data != nullptr;
    auto* y = static_cast<float*>(f.y);
    body([&](Words sums, const ColumnTerms& t, int64_t row, int64_t column,
             auto access) PLAIT_INLINE {
      access.Store(has_scale ? scaled(sums, t) : hn::BitCast(kFloats, hn::Add(sums, t.offset)),
                   y + row * stride + column);
    });
  }
}

// The tile's rows are `rows` of the block's, from `first` on.
void FinishTile(const Tile& tile, const ColumnTerms* terms, const IntegerPanelProduct& p,
                int64_t first, int64_t rows) {
  const auto* column_sums = reinterpret_cast<const int32_t*>(p.b);
  WithStore(p.finish, [&, columns = p.columns](auto store) PLAIT_INLINE {
    for (int64_t r = 0; r < rows; ++r) {
      const int32_t* header = tile.a + r * tile.row_words - kLanes;
      const Words zero = SplatWord(header[kRowZero]);
      const Words sum = SplatWord(header[kRowSum]);
      ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
        const auto v = static_cast<uint64_t>(column) / kLanes;
        const Words excess = hn::Add(hn::Mul(zero, hn::LoadU(kWords, column_sums + column)),
                                     hn::Mul(sum, terms[v].zero));
        store(hn::Sub(tile.sums[r][v], excess), terms[v], first + r, column, access);
      });
    }
  });
}

void MultiplyPanel(const IntegerPanelProduct& p, int64_t row_words) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplyTile<kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
  }(std::make_integer_sequence<int, kTileRows * kPanelVectors>());

  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  ColumnTerms terms[kPanelVectors];
  for (int64_t v = 0; v < vectors; ++v) {
    terms[v] = TermsAt(p.finish, v * kLanes, Partial{std::min(kLanes, p.columns - v * kLanes)});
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
    FinishTile(tile, terms, p, row, rows);
    row += rows;
  }
}

// Adds the products of numbers that fit 16 bits. The upper half of each `weights` is 0.
HWY_INLINE Words AddProducts(Words x, Words weights, Words sums) {
  constexpr hn::Repartition<int16_t, decltype(kWords)> kShorts;
  return hn::Add(sums, hn::WidenMulPairwiseAdd(kWords, hn::BitCast(kShorts, x),
                                               hn::BitCast(kShorts, weights)));
}

// `Byte` is the dtype of the image.
template <typename Byte>
void DepthwiseOn(const IntegerDepthwiseRun& run) {
  constexpr hn::Rebind<Byte, decltype(kWords)> kImage;
  const int64_t pixels = run.pixels;
  const int64_t stride = run.pixel_stride;
  const int taps = run.num_taps;
  const Words negated_zero = SplatWord(-static_cast<Byte>(run.x_zero));
  WithStore(run.finish, [&](auto store) PLAIT_INLINE {
    ForEachVector(run.channels, [&](int64_t column, auto access) PLAIT_INLINE {
      const ColumnTerms terms = TermsAt(run.finish, column, access);
      Words weights[IntegerDepthwiseRun::kMostTaps];
      Words start = SplatWord(0);
      for (int t = 0; t < taps; ++t) {
        const auto bytes = LoadAs(kByteForEachWord, run.taps[t].weights + column, access);
        weights[t] =
            hn::And(hn::Sub(Signed(bytes, run.finish.b_is_signed), terms.zero), SplatWord(0xFFFF));
        start = AddProducts(negated_zero, weights[t], start);
      }
      const auto convolve = [&]<int kPixels>(int64_t first) PLAIT_INLINE {
        Words sums[kPixels];
        PLAIT_UNROLL
        for (int i = 0; i < kPixels; ++i) sums[i] = start;
        for (int t = 0; t < taps; ++t) {
          const auto* x = reinterpret_cast<const Byte*>(run.taps[t].x) + first * stride + column;
          PLAIT_UNROLL
          for (int i = 0; i < kPixels; ++i) {
            const Words seen = hn::PromoteTo(kWords, LoadAs(kImage, x + i * stride, access));
            sums[i] = AddProducts(seen, weights[t], sums[i]);
          }
        }
        PLAIT_UNROLL
        for (int i = 0; i < kPixels; ++i) store(sums[i], terms, first + i, column, access);
      };
      int64_t pixel = 0;
      for (; pixel + 4 <= pixels; pixel += 4) convolve.template operator()<4>(pixel);
      for (; pixel < pixels; ++pixel) convolve.template operator()<1>(pixel);
    });
  });
}

void Depthwise(const IntegerDepthwiseRun& run) {
  run.x_is_signed ? DepthwiseOn<int8_t>(run) : DepthwiseOn<uint8_t>(run);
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

constexpr hn::Rebind<uint16_t, decltype(kWords)> kHalfBits;
constexpr hn::Rebind<hwy::float16_t, decltype(kWords)> kHalves;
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
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kBits, x)));
}
HWY_INLINE HalfBits ToBf16(Vector x) {
  constexpr hn::Rebind<hwy::bfloat16_t, decltype(kWords)> kBrainHalves;
  return hn::BitCast(kHalfBits, hn::DemoteTo(kBrainHalves, x));
}

template <typename From, typename To, auto kCast>
void Cast(const void* x, void* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) PLAIT_INLINE {
    const auto from =
        LoadAs(hn::Rebind<From, decltype(kWords)>(), static_cast<const From*>(x) + i, access);
    StoreAs(kCast(from), hn::Rebind<To, decltype(kWords)>(), static_cast<To*>(y) + i, access);
  });
}

void FillIntegers(IntegerSimd& simd) {
  simd = {.lanes = kLanes,
          .step_depth = kStepDepth,
          .panel_columns = kPanelVectors * kLanes,
          .pack_rows = PackRows,
          .copy = CopyBytes,
          .pack_panel = PackPanel,
          .multiply_panel = MultiplyPanel,
          .depthwise = Depthwise,
          .quantize = Quantize,
          .dequantize = Dequantize,
          .extremes = FindExtremes,
          .from_f16 = Cast<uint16_t, float, FromF16>,
          .from_bf16 = Cast<uint16_t, float, FromBf16>,
          .to_f16 = Cast<float, uint16_t, ToF16>,
          .to_bf16 = Cast<float, uint16_t, ToBf16>};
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
