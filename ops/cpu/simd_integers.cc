// The product takes `a` as u8 and `b` as i8, as VNNI does. Flipping the top bit of a byte and of
// its zero point turns one type into the other, and keeps their difference. Zero points come last:
//
//   sum (a - za)(b - zb) = sum ab - za * sum b - zb * sum (a - za)
//
// Without VNNI the bytes are widened to 16 bits, since the older instruction for bytes saturates.

#include "ops/cpu/simd_integers.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_integers.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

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

void FillIntegers(IntegerSimd& simd) {
  simd = {.lanes = kLanes,
          .step_depth = kStepDepth,
          .panel_columns = kPanelVectors * kLanes,
          .pack_rows = PackRows,
          .copy = CopyBytes,
          .pack_panel = PackPanel,
          .multiply_panel = MultiplyPanel,
          .depthwise = Depthwise};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(FillIntegers);

IntegerSimd IntegerSimd::Select(bool portable) {
  IntegerSimd simd{};
  PLAIT_DISPATCH(portable, FillIntegers)(simd);
  return simd;
}

}  // namespace plait::cpu
#endif
