// Copies a matrix of 32-bit words: by rows, by repeating, or by transposing.

#include <algorithm>
#include <cstring>

#include "ops/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_copy.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

void CopyWords(Source x, Target y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(y.data + row * y.row_stride + column, x.at(row, column), sizeof(float));
    }
  }
}

void CopyColumn(Source x, Target y, int64_t rows) {
  PLAIT_UNROLL
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(y.data + row * y.row_stride, x.data + row * x.row_stride, sizeof(float));
  }
}

void CopyRows(Source x, Target y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, x.data += x.row_stride, y.data += y.row_stride) {
    ForEachVector(columns, [&](int64_t i, auto access)
                               PLAIT_INLINE { access.Store(access.Load(x.data + i), y.data + i); });
  }
}

void RepeatColumn(Source x, Target y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, x.data += x.row_stride, y.data += y.row_stride) {
    const Vector word = hn::BroadcastLane<0>(Partial{1}.Load(x.data));
    ForEachVector(columns,
                  [&](int64_t i, auto access) PLAIT_INLINE { access.Store(word, y.data + i); });
  }
}

// Calls `body` with the start of each block of `size`. The last may overlap the one before it.
template <typename Body>
HWY_INLINE void ForEachBlock(int64_t count, int64_t size, Body body) {
  for (int64_t i = 0; i < count; i += size) body(std::min(i, count - size));
}

// The last column is never part of a vector, since the word after it may not exist.
void CopyEveryOther(Source x, Target y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    ForEachBlock(columns - 1, kLanes, [&](int64_t i) PLAIT_INLINE {
      const float* from = x.at(row, i);
      Whole::Store(hn::ConcatEven(kFloats, Whole::Load(from + kLanes), Whole::Load(from)),
                   y.data + row * y.row_stride + i);
    });
  }
  CopyColumn(x.from(0, columns - 1), {y.data + columns - 1, y.row_stride, 1}, rows);
}

// A few long columns become short, dense rows, as in a channel shuffle or an RGB image.
void Interleave(Source x, Target y, int64_t rows, int64_t columns) {
  ForEachBlock(rows, kLanes, [&](int64_t row) PLAIT_INLINE {
    const auto column = [&](int i) PLAIT_INLINE { return Whole::Load(x.at(row, i)); };
    float* to = y.data + row * columns;
    if (columns == 2) return hn::StoreInterleaved2(column(0), column(1), kFloats, to);
    hn::StoreInterleaved3(column(0), column(1), column(2), kFloats, to);
  });
}

// The four words at each of `from`, `from + stride`, ..., as the blocks of one vector.
template <typename D>
HWY_INLINE hn::VFromD<D> LoadQuads(D d, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadQuads(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                       LoadQuads(half, from, stride));
  }
}

// Four rows and a vector of columns at a time.
template <typename D>
HWY_INLINE void Transpose(D d, Source x, Target y, int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = hn::MaxLanes(d);
  // Strips of columns, so that each cache line of the source is used up while it is near.
  const int64_t strip = std::min<int64_t>(16, columns);
  ForEachBlock(columns, strip, [&](int64_t first) PLAIT_INLINE {
    ForEachBlock(rows, 4, [&](int64_t row) PLAIT_INLINE {
      ForEachBlock(strip, kWidth, [&](int64_t offset) PLAIT_INLINE {
        const int64_t column = first + offset;
        const auto load = [&](int i) PLAIT_INLINE {
          return LoadQuads(d, x.data + row + (column + i) * x.column_stride, 4 * x.column_stride);
        };
        const auto low02 = hn::InterleaveLower(d, load(0), load(2));
        const auto low13 = hn::InterleaveLower(d, load(1), load(3));
        const auto high02 = hn::InterleaveUpper(d, load(0), load(2));
        const auto high13 = hn::InterleaveUpper(d, load(1), load(3));
        float* to = y.data + row * y.row_stride + column;
        hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
        hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + y.row_stride);
        hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * y.row_stride);
        hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * y.row_stride);
      });
    });
  });
}

void Copy(Source x, Target y, int64_t rows, int64_t columns) {
  if (columns == 1) return CopyColumn(x, y, rows);
  if (x.column_stride == 1) return CopyRows(x, y, rows, columns);
  if (x.column_stride == 2 && columns > kLanes) return CopyEveryOther(x, y, rows, columns);
  if (x.column_stride == 0) return RepeatColumn(x, y, rows, columns);
  if (x.row_stride == 1 && rows >= 4 && columns >= 4) {
    if (columns >= kLanes) return Transpose(kFloats, x, y, rows, columns);
    return Transpose(hn::Full128<float>(), x, y, rows, columns);
  }
  if (x.row_stride == 1 && rows >= kLanes && y.row_stride == columns) {
    return Interleave(x, y, rows, columns);
  }
  CopyWords(x, y, rows, columns);
}

void Pick(const LanePick& pick, int64_t rows) {
  const auto lanes = hn::LoadU(hn::RebindToSigned<decltype(kFloats)>(), pick.lanes);
  const auto others = hn::RebindMask(kFloats, hn::IsNegative(lanes));
  const auto indices = hn::IndicesFromVec(kFloats, hn::ZeroIfNegative(lanes));
  const auto run = [&, pick](auto from, auto to) PLAIT_INLINE {
    for (int64_t row = 0; row < rows; ++row) {
      float* y = pick.y.at(row, 0);
      const Vector picked = hn::TableLookupLanes(from.Load(pick.x.at(row, 0)), indices);
      to.Store(pick.keeps ? hn::IfThenElse(others, to.Load(y), picked) : picked, y);
    }
  };
  if (pick.x_lanes == kLanes && pick.y_lanes == kLanes) return run(Whole(), Whole());
  run(Partial{pick.x_lanes}, Partial{pick.y_lanes});
}

void FillCopy(Simd& simd) {
  simd.copy = Copy;
  simd.pick = Pick;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
PLAIT_DEFINE_SELECTOR(Copy)
}  // namespace plait::cpu
#endif
