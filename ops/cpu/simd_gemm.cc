// The register tiles of a matrix product.

#include <algorithm>
#include <array>
#include <utility>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_gemm.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, one row of the panel and a broadcast must all fit in the vector registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int MostRows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

// Where a tile's share of the next panel begins, and how far it moves with each step of the depth.
struct Lookahead {
  const char* address;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_INLINE void FetchTile(const float* first, int64_t stride) {
  PLAIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL
    for (int i = 0; i < kVectors * kLanes; i += 16) __builtin_prefetch(first + r * stride + i, 1);
  }
}

template <int kRows, int kVectors>
void MultiplyTile(const PanelProduct& p, int64_t row, Lookahead ahead) {
  const Partial last{p.columns - (kVectors - 1) * kLanes};
  const float* a[kRows];
  Vector sums[kRows][kVectors];
  PLAIT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    a[r] = p.a.data + (row + r) * p.a.row_stride;
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
  }
  // The rows of a tile lie too far apart for the processor to see them coming.
  if (p.rows > kRows) {
    FetchTile<kRows, kVectors>(p.y.data + row * p.y.row_stride, p.y.row_stride);
    if (p.finish != nullptr && p.finish->residual != nullptr && p.finish->residual != p.y.data) {
      const int64_t stride = p.finish->residual_stride;
      FetchTile<kRows, kVectors>(p.finish->residual + row * stride, stride);
    }
  }

  const float* b = p.b.data;
  for (int64_t k = 0, depth = p.depth, step = p.b.row_stride; k < depth; ++k, b += step) {
    // One row reads each line just once, and has the time to ask for all of them.
    constexpr int kFetched = kRows == 1 ? kVectors * kLanes : std::min<int>(kVectors * kLanes, 32);
    PLAIT_UNROLL
    for (int i = 0; i < kFetched; i += 16)
      __builtin_prefetch(ahead.address + i * sizeof(float), 0, kRows == 1 ? 3 : 2);
    ahead.address += ahead.step;
    Vector columns[kVectors];
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) columns[v] = Whole::Load(b + v * kLanes);
    PLAIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector factor = Splat(a[r][k]);
      PLAIT_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }

  if (p.accumulate) {
    PLAIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      PLAIT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const float* y = p.y.data + (row + r) * p.y.row_stride + v * kLanes;
        sums[r][v] = hn::Add(sums[r][v], v + 1 < kVectors ? Whole::Load(y) : last.Load(y));
      }
    }
  }
  // A masked store is slow to forward to the next load, so it is kept for real tails.
  if (last.lanes == kLanes) return FinishAndStore(sums, p.finish, row, 0, p.y, Whole());
  FinishAndStore(sums, p.finish, row, 0, p.y, last);
}

template <int kVectors>
void MultiplyTiles(const PanelProduct& p) {
  constexpr int kMostRows = MostRows(kVectors);
  static constexpr auto kTiles = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    return std::array{MultiplyTile<kRows + 1, kVectors>...};
  }(std::make_integer_sequence<int, kMostRows>());

  if (p.rows <= kMostRows) {
    // A lone tile streams its panel, and the processor's own fetching stops at each page.
    constexpr int64_t kPageBytes = 4096;
    const Lookahead own = {reinterpret_cast<const char*>(p.b.data) + kPageBytes,
                           p.b.row_stride * int64_t{sizeof(float)}};
    return kTiles[p.rows - 1](p, 0, own);
  }
  const auto* next = reinterpret_cast<const char*>(p.next_b);
  // Tiles of even height, which share the fetching of the next panel.
  const auto rows = static_cast<uint32_t>(p.rows);
  const uint32_t tiles = (rows + kMostRows - 1) / kMostRows;
  constexpr uint32_t kPanelRowBytes = kVectors * kLanes * sizeof(float);
  const int64_t step = (kPanelRowBytes + tiles - 1) / tiles;
  const uint32_t height = rows / tiles;
  const uint32_t taller = rows % tiles;
  for (uint32_t tile = 0, row = 0; tile < tiles; ++tile) {
    const uint32_t count = height + (tile < taller ? 1 : 0);
    kTiles[count - 1](p, row, {next + tile * step * p.depth, step});
    row += count;
  }
}

void MultiplyPanel(const PanelProduct& p) {
  static constexpr auto kWidths = []<int... kVectors>(std::integer_sequence<int, kVectors...>) {
    return std::array{MultiplyTiles<kVectors + 1>...};
  }(std::make_integer_sequence<int, kPanelVectors>());
  kWidths[(p.columns - 1) / kLanes](p);
}

void FinishInPlace(const Finish& shared, Target y, int64_t rows, int64_t columns) {
  const Finish finish = shared;  // A copy, which no store can alias.
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(columns, [&](int64_t column, auto access) PLAIT_INLINE {
      Vector one[1][1] = {{access.Load(y.data + row * y.row_stride + column)}};
      FinishAndStore(one, &finish, row, column, y, access);
    });
  }
}

void FillGemm(Simd& simd) {
  simd.finish = FinishInPlace;
  simd.lanes = kLanes;
  simd.panel_columns = kPanelVectors * kLanes;
  simd.multiply_panel = MultiplyPanel;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Gemm)
}  // namespace plait::cpu
#endif
