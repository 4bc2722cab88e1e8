#include "ops/cpu/simd_sparse.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_sparse.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// The most vectors of a result's row that are summed at once.
constexpr int kTileVectors = 4;
constexpr int64_t kLineBytes = 64;
// Rows are fetched ahead of their use if their matrix is too large for the second cache.
constexpr int64_t kLeastFetchedBytes = int64_t{1} << 20;
constexpr int64_t kEntriesAhead = 16;

// A SparseWork with its types. It is a copy, which no store can alias.
template <typename T, typename I>
struct Operands {
  explicit Operands(const SparseWork& work)
      : rows(static_cast<const I*>(work.pattern.rows)),
        columns(static_cast<const I*>(work.pattern.columns)),
        a(static_cast<const T*>(work.a)),
        x(static_cast<const T*>(work.x)),
        y(static_cast<T*>(work.y)),
        n(work.columns),
        count(work.pattern.count) {}

  bool IsFar(int64_t matrix_rows) const {
    return matrix_rows * n * int64_t{sizeof(T)} > kLeastFetchedBytes;
  }

  const I* rows;
  const I* columns;
  const T* a;
  const T* x;
  T* y;
  int64_t n, count;
};

// A row need not begin on a line, so the line of its last element is fetched too.
template <typename T>
HWY_INLINE void FetchRow(const T* row, int64_t length) {
  for (int64_t i = 0; i < length; i += kLineBytes / sizeof(T)) __builtin_prefetch(row + i);
  __builtin_prefetch(row + length - 1);
}

// Writes `kVectors` of one row of the result, from column `first`. The last has `lanes` lanes.
template <int kVectors, typename D, typename T, typename I>
HWY_INLINE void GatherTile(D d, const Operands<T, I>& o, int64_t row, int64_t first, size_t lanes,
                           int64_t fetch_until) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  // Entries take turns between two sums, so that a narrow tile does not wait for each addition.
  constexpr bool kAlternates = kVectors <= 2;
  hn::VFromD<D> sums[kVectors], others[kVectors];
  PLAIT_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = others[v] = hn::Zero(d);
  const T* x = o.x + first;
  for (int64_t e = o.rows[row], end = o.rows[row + 1]; e < end; ++e) {
    if (e < fetch_until) {
      const T* ahead = x + o.columns[e + kEntriesAhead] * o.n;
      PLAIT_UNROLL
      for (int64_t i = 0; i < kVectors * kStep; i += kLineBytes / sizeof(T))
        __builtin_prefetch(ahead + i);
      __builtin_prefetch(ahead + (kVectors - 1) * kStep + lanes - 1);
    }
    const T* from = x + o.columns[e] * o.n;
    const auto value = hn::Set(d, o.a[e]);
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto term =
          v + 1 < kVectors ? hn::LoadU(d, from + v * kStep) : hn::LoadN(d, from + v * kStep, lanes);
      const auto sum = hn::MulAdd(value, term, sums[v]);
      sums[v] = kAlternates ? others[v] : sum;
      if (kAlternates) others[v] = sum;
    }
  }
  T* y = o.y + row * o.n + first;
  PLAIT_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const auto sum = kAlternates ? sums[v] + others[v] : sums[v];
    v + 1 < kVectors ? hn::StoreU(sum, d, y + v * kStep) : hn::StoreN(sum, d, y + v * kStep, lanes);
  }
}

// Each row is whole tiles, if `kTiled`, and then one of `kVectors`.
template <typename D, typename I, int kVectors, bool kTiled>
void GatherRows(const SparseWork& work, int64_t begin, int64_t end) {
  constexpr D d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const Operands<hn::TFromD<D>, I> o(work);
  const int64_t last = kTiled ? (o.n - 1) / (kTileVectors * kStep) * (kTileVectors * kStep) : 0;
  const size_t lanes = o.n - last - (kVectors - 1) * kStep;
  const int64_t fetch_until = o.IsFar(work.pattern.width) ? o.count - kEntriesAhead : 0;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t first = 0; first < last; first += kTileVectors * kStep)
      GatherTile<kTileVectors>(d, o, row, first, kStep, fetch_until);
    GatherTile<kVectors>(d, o, row, last, lanes, fetch_until);
  }
}

// For one column. A loop over each row's entries would end at a mispredicted branch, so the
// products of many rows are made in one loop, and then each short row is summed with no loop at
// all.
template <typename T, typename I>
void GatherVector(const SparseWork& work, int64_t begin, int64_t end) {
  constexpr hn::ScalableTag<T> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  constexpr int64_t kBatch = 1024;
  const Operands<T, I> o(work);
  HWY_ALIGN T products[kBatch + 2 * kStep];
  const auto multiply = [&](int64_t first, int64_t count) PLAIT_INLINE {
    const I* columns = o.columns + first;
    const T* values = o.a + first;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) products[i] = values[i] * o.x[columns[i]];
    hn::StoreU(hn::Zero(d), d, products + count);
    hn::StoreU(hn::Zero(d), d, products + count + kStep);
  };
  const auto add_up = [&](const T* terms, int64_t count) PLAIT_INLINE {
    auto sum = hn::Zero(d), other = hn::Zero(d);
    for (; count > 2 * kStep; count -= 2 * kStep, terms += 2 * kStep) {
      sum += hn::LoadU(d, terms);
      other += hn::LoadU(d, terms + kStep);
    }
    sum += hn::IfThenElseZero(hn::FirstN(d, count), hn::LoadU(d, terms));
    other += hn::IfThenElseZero(hn::FirstN(d, std::max<int64_t>(count - kStep, 0)),
                                hn::LoadU(d, terms + kStep));
    return hn::ReduceSum(d, sum + other);
  };
  for (int64_t row = begin; row < end;) {
    const int64_t first = o.rows[row];
    if (const int64_t stop = o.rows[row + 1]; stop - first > kBatch) {
      T sum = 0;
      for (int64_t e = first; e < stop; e += kBatch) {
        multiply(e, std::min(kBatch, stop - e));
        sum += add_up(products, std::min(kBatch, stop - e));
      }
      o.y[row++] = sum;
      continue;
    }
    const int64_t limit = std::min<int64_t>(first + kBatch, o.rows[end]);
    multiply(first, limit - first);
    for (; row < end && o.rows[row + 1] <= limit; ++row)
      o.y[row] = add_up(products + (o.rows[row] - first), o.rows[row + 1] - o.rows[row]);
  }
}

// Calls `body(index, lanes)` for each vector of a row of `n`.
template <typename D, typename Body>
HWY_INLINE void AlongRow(D d, int64_t n, Body body) {
  constexpr int64_t kStep = hn::MaxLanes(d);
  int64_t i = 0;
  for (; i + kStep < n; i += kStep) body(i, kStep);
  body(i, n - i);
}

// Calls `visit(entry, row, column)` for each entry of COO or CSC.
template <typename T, typename I, typename Visitor>
HWY_INLINE void ForEachScattered(const SparsePattern& pattern, const Operands<T, I>& o,
                                 Visitor visit) {
  if (pattern.layout == SparseLayout::kCoo) {
#pragma GCC unroll 2
    for (int64_t e = 0; e < o.count; ++e) visit(e, o.rows[e], o.columns[e]);
    return;
  }
  for (int64_t column = 0, e = 0, width = pattern.width; column < width; ++column) {
    for (const int64_t end = o.columns[column + 1]; e < end; ++e) visit(e, o.rows[e], column);
  }
}

// For one column, where picking out some rows would cost more than it saved. So it writes them all.
template <typename T, typename I>
void ScatterVector(const SparseWork& work, int64_t /*begin*/, int64_t /*end*/) {
  const Operands<T, I> o(work);
  std::fill_n(o.y, work.pattern.height, 0);
  ForEachScattered(work.pattern, o, [&](int64_t e, int64_t row, int64_t column) PLAIT_INLINE {
    o.y[row] += o.a[e] * o.x[column];
  });
}

// The entries of the rows in range are listed a batch at a time, with no branch on which those are.
template <typename D, typename I>
void ScatterRows(const SparseWork& work, int64_t begin, int64_t end) {
  using T = hn::TFromD<D>;
  constexpr D d;
  constexpr int64_t kBatch = 512;
  struct Term {
    const T* from;
    T* to;
    T value;
  };
  const Operands<T, I> o(work);
  const bool fetch_x = work.pattern.layout == SparseLayout::kCoo && o.IsFar(work.pattern.width);
  const bool fetch_y = o.IsFar(end - begin);
  Term terms[kBatch];
  const auto add = [&terms, d, n = o.n, fetch_x, fetch_y](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (constexpr int64_t kAhead = kEntriesAhead / 2; i + kAhead < count) {
        if (fetch_x) FetchRow(terms[i + kAhead].from, n);
        if (fetch_y) FetchRow(terms[i + kAhead].to, n);
      }
      const Term term = terms[i];
      const auto value = hn::Set(d, term.value);
      AlongRow(d, n, [&](int64_t at, size_t lanes) PLAIT_INLINE {
        const auto sum = hn::MulAdd(value, hn::LoadN(d, term.from + at, lanes),
                                    hn::LoadN(d, term.to + at, lanes));
        hn::StoreN(sum, d, term.to + at, lanes);
      });
    }
  };
  std::fill(o.y + begin * o.n, o.y + end * o.n, 0);
  int64_t listed = 0;
  ForEachScattered(work.pattern, o, [&](int64_t e, int64_t row, int64_t column) PLAIT_INLINE {
    terms[listed] = {o.x + column * o.n, o.y + row * o.n, o.a[e]};
    listed += static_cast<uint64_t>(row - begin) < static_cast<uint64_t>(end - begin);
    if (listed == kBatch) add(std::exchange(listed, 0));
  });
  add(listed);
}

template <typename D, typename I>
void SampleEntries(const SparseWork& work, int64_t begin, int64_t end) {
  constexpr D d;
  const Operands<hn::TFromD<D>, I> o(work);
  const bool csr = work.pattern.layout == SparseLayout::kCsr;
  const int64_t fetch_until = o.IsFar(work.pattern.width) ? end - kEntriesAhead : 0;
  int64_t row =
      csr ? std::upper_bound(o.rows, o.rows + work.pattern.height, begin) - o.rows - 1 : 0;
  for (int64_t e = begin; e < end; ++e) {
    while (csr && o.rows[row + 1] <= e) ++row;
    if (e < fetch_until) FetchRow(o.x + o.columns[e + kEntriesAhead] * o.n, o.n);
    const auto* left = o.a + (csr ? row : o.rows[e]) * o.n;
    const auto* right = o.x + o.columns[e] * o.n;
    auto sum = hn::Zero(d);
    AlongRow(d, o.n, [&](int64_t at, size_t lanes) PLAIT_INLINE {
      sum = hn::MulAdd(hn::LoadN(d, left + at, lanes), hn::LoadN(d, right + at, lanes), sum);
    });
    o.y[e] = hn::ReduceSum(d, sum);
  }
}

// A row that fits in a narrower vector gets that, since a wide load spans two lines more often.
template <typename D, typename I>
SparseLoops LoopsFor(int64_t columns) {
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  if constexpr (kStep * sizeof(T) > 16) {
    if (columns <= kStep / 2) return LoopsFor<hn::Half<D>, I>(columns);
  }
  SparseLoops loops = {GatherRows<D, I, 1, false>, ScatterRows<D, I>, SampleEntries<D, I>};
  if (columns == 1) return {GatherVector<T, I>, ScatterVector<T, I>, loops.sample};
  if constexpr (std::is_same_v<D, hn::ScalableTag<T>>) {
    constexpr SparseLoops::Loop kByLastTile[kTileVectors] = {
        GatherRows<D, I, 1, true>, GatherRows<D, I, 2, true>, GatherRows<D, I, 3, true>,
        GatherRows<D, I, 4, true>};
    if (columns > kStep) loops.gather = kByLastTile[(columns - 1) / kStep % kTileVectors];
  }
  return loops;
}

SparseLoops ChooseSparseLoops(DType dtype, DType index_type, int64_t columns) {
  const auto choose = [&]<typename D>(D) {
    return index_type == DType::kInt64 ? LoopsFor<D, int64_t>(columns)
                                       : LoopsFor<D, int32_t>(columns);
  };
  return dtype == DType::kFloat64 ? choose(hn::ScalableTag<double>()) : choose(kFloats);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(ChooseSparseLoops);

SparseLoops SparseLoops::Select(bool portable, DType dtype, DType index_type, int64_t columns) {
  return (portable ? HWY_STATIC_DISPATCH(ChooseSparseLoops)
                   : *HWY_DYNAMIC_POINTER(ChooseSparseLoops))(dtype, index_type, columns);
}

}  // namespace plait::cpu
#endif
