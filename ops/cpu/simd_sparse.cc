#include "ops/cpu/simd_sparse.h"

#include <algorithm>
#include <cstring>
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
  using Index = std::make_unsigned_t<I>;

  explicit Operands(const SparseWork& work)
      : rows(static_cast<const Index*>(work.pattern.rows)),
        columns(static_cast<const Index*>(work.pattern.columns)),
        a(static_cast<const T*>(work.a)),
        x(static_cast<const T*>(work.x)),
        y(static_cast<T*>(work.y)),
        n(work.columns),
        count(work.pattern.count),
        height(Bound(work.pattern.height)),
        width(Bound(work.pattern.width)) {}

  // No index reaches it, and a negative one is above it once it is unsigned.
  static Index Bound(int64_t size) {
    return static_cast<Index>(
        std::min(static_cast<uint64_t>(size), uint64_t{1} << (8 * sizeof(I) - 1)));
  }

  const Index* rows;
  const Index* columns;
  const T* a;
  const T* x;
  T* y;
  int64_t n, count;
  Index height, width;
};

template <typename T>
bool IsFar(int64_t rows, int64_t columns) {
  return rows * columns * int64_t{sizeof(T)} > kLeastFetchedBytes;
}

// Of `length` elements from `matrix + offset`, which may be out of range. They need not begin on a
// line, so that of the last is fetched too, unless they are few.
template <typename T>
HWY_INLINE void Fetch(const T* matrix, uint64_t offset, int64_t length) {
  const auto fetch = [&](int64_t i) PLAIT_INLINE {
    const uintptr_t address = reinterpret_cast<uintptr_t>(matrix) + (offset + i) * sizeof(T);
    __builtin_prefetch(
        reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
  };
  for (int64_t i = 0; i < length; i += kLineBytes / sizeof(T)) fetch(i);
  if (length * sizeof(T) > kLineBytes / 4) fetch(length - 1);
}

// Writes `kVectors` of one row of the result, from column `first`. The last has `lanes` lanes.
template <int kVectors, bool kFetches, typename D, typename T, typename I>
HWY_INLINE bool GatherTile(D d, const Operands<T, I>& o, int64_t row, int64_t first, size_t lanes) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  using Tile = hn::VFromD<D>[kVectors];
  const T* x = o.x + first;
  const auto add = [&](int64_t e, Tile& sums) PLAIT_INLINE {
    if (kFetches && HWY_LIKELY(e + kEntriesAhead < o.count)) {
      Fetch(x, uint64_t{o.columns[e + kEntriesAhead]} * o.n, kVectors * kStep);
    }
    if (HWY_UNLIKELY(o.columns[e] >= o.width)) return false;
    const T* from = x + o.columns[e] * o.n;
    const auto value = hn::Set(d, o.a[e]);
    PLAIT_UNROLL
    for (int v = 0; v + 1 < kVectors; ++v)
      sums[v] = hn::MulAdd(value, hn::LoadU(d, from + v * kStep), sums[v]);
    constexpr int kLast = kVectors - 1;
    sums[kLast] = hn::MulAdd(value, hn::LoadN(d, from + kLast * kStep, lanes), sums[kLast]);
    return true;
  };
  // Entries take turns between two sums, so that a narrow tile does not wait for each addition.
  constexpr bool kAlternates = kVectors <= 2;
  Tile sums, others;
  PLAIT_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = others[v] = hn::Zero(d);
  for (int64_t e = o.rows[row], end = o.rows[row + 1]; e < end;) {
    if (!add(e++, sums)) return false;
    if (!kAlternates) continue;
    if (e == end) break;
    if (!add(e++, others)) return false;
  }
  T* y = o.y + row * o.n + first;
  PLAIT_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const auto sum = kAlternates ? sums[v] + others[v] : sums[v];
    v + 1 < kVectors ? hn::StoreU(sum, d, y + v * kStep) : hn::StoreN(sum, d, y + v * kStep, lanes);
  }
  return true;
}

// Whether the rows that CSR's entries select are worth fetching. Those that share a line are not if
// they lie in a band, to judge by a few entries in the middle.
template <typename T, typename I>
bool IsWorthFetching(const Operands<T, I>& o) {
  if (o.n * sizeof(T) >= kLineBytes) return IsFar<T>(o.width, o.n);
  constexpr int64_t kGlance = 64;
  const auto* middle = o.columns + o.count / 2;
  const auto [least, most] =
      std::minmax_element(middle, middle + std::min(kGlance, o.count - o.count / 2));
  return IsFar<T>(std::min(*most, o.width) - std::min(*least, o.width), o.n);
}

// Each row is whole tiles, if `kTiled`, and then one of `kVectors`.
template <typename D, typename I, int kVectors, bool kTiled>
bool GatherRows(const SparseWork& work, int64_t begin, int64_t end) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  constexpr int64_t kTile = kTileVectors * kStep;
  const Operands<hn::TFromD<D>, I> o(work);
  const int64_t last = kTiled ? (o.n - 1) / kTile * kTile : 0;
  const size_t lanes = o.n - last - (kVectors - 1) * kStep;
  const auto run = [&](auto fetches) PLAIT_INLINE {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t first = 0; first < last; first += kTile) {
        if (!GatherTile<kTileVectors, fetches()>(D(), o, row, first, kStep)) return false;
      }
      if (!GatherTile<kVectors, fetches()>(D(), o, row, last, lanes)) return false;
    }
    return true;
  };
  return IsWorthFetching(o) ? run(std::true_type()) : run(std::false_type());
}

// The product with one column. It selects elements with plain loads, which are faster than the
// gathering instructions, into vectors of 16 bytes.
template <typename T, typename I>
class VectorProduct {
 public:
  static bool Gather(const SparseWork& work, int64_t begin, int64_t end) {
    const VectorProduct product(work);
    if (!product.HasLongOrEvenRows(work.pattern.height)) return product.InBatches(begin, end);
    for (int64_t row = begin; row < end; ++row) {
      if (!product.WriteRow(row)) return false;
    }
    return true;
  }

 private:
  using Index = typename Operands<T, I>::Index;
  static constexpr hn::Full128<T> kShort{};
  static constexpr int kStep = 16 / sizeof(T);
  static constexpr int kGroup = 8;
  static constexpr int kShortRow = 16;

  explicit VectorProduct(const SparseWork& work) : o_(work) {}

  // Whether a loop over a row will seldom end at a mispredicted branch, to judge by a few rows.
  bool HasLongOrEvenRows(int64_t height) const {
    constexpr int64_t kLongRow = sizeof(T) == 4 ? 128 : 32;  // Doubles gain less from a batch.
    constexpr int64_t kGlance = 64;
    if (o_.count >= kLongRow * height || height < 2 * kGlance + 2) return true;
    const Index* offsets = o_.rows + height / 2;
    int changes = 0;
    for (int i = 0; i < kGlance; ++i)
      changes += offsets[i + 1] - offsets[i] != offsets[i] - offsets[i - 1];
    return changes <= kGlance / 8;
  }

  // Calls `use(i, elements)` for each vector of those that `kGroup` entries from `e` select.
  template <typename Use>
  HWY_INLINE bool SelectGroup(int64_t e, Use use) const {
    const Index* columns = o_.columns + e;
    constexpr hn::CappedTag<Index, kGroup> d;
    PLAIT_UNROLL
    for (size_t i = 0; i < kGroup; i += hn::MaxLanes(d)) {
      if (HWY_UNLIKELY(!hn::AllTrue(d, hn::LoadU(d, columns + i) < hn::Set(d, o_.width))))
        return false;
    }
    const T* x = o_.x;
    PLAIT_UNROLL
    for (int i = 0; i < kGroup; i += kStep) {
      uint64_t at[kStep];
      PLAIT_UNROLL
      for (int j = 0; j < kStep; j += 2) {
        uint64_t pair = 0;  // Loads are what limits it, so one load takes two narrow indices.
        std::memcpy(&pair, columns + i + j, sizeof pair);
        at[j] = static_cast<Index>(pair);
        at[j + 1] = sizeof(I) == 4 ? pair >> 32 : columns[i + j + 1];
      }
      if constexpr (kStep == 4) {
        use(i, hn::Dup128VecFromValues(kShort, x[at[0]], x[at[1]], x[at[2]], x[at[3]]));
      } else {
        use(i, hn::Dup128VecFromValues(kShort, x[at[0]], x[at[1]]));
      }
    }
    return true;
  }

  HWY_INLINE bool WriteRow(int64_t row) const {
    int64_t e = o_.rows[row];
    const int64_t end = o_.rows[row + 1];
    T sum = 0;
    if (HWY_LIKELY(e + kGroup <= end)) {
      hn::Vec128<T> sums[2] = {hn::Zero(kShort), hn::Zero(kShort)};
      const auto add = [&](int i, hn::Vec128<T> elements) PLAIT_INLINE {
        hn::Vec128<T>& part = sums[i / kStep % 2];
        part = hn::MulAdd(hn::LoadU(kShort, o_.a + e + i), elements, part);
      };
      do {
        if (HWY_UNLIKELY(!SelectGroup(e, add))) return false;
        e += kGroup;
      } while (e + kGroup <= end);
      sum = hn::ReduceSum(kShort, sums[0] + sums[1]);
    }
    PLAIT_UNROLL
    for (int i = 1; i < kGroup; ++i, ++e) {
      if (e == end) break;
      if (HWY_UNLIKELY(o_.columns[e] >= o_.width)) return false;
      sum += o_.a[e] * o_.x[o_.columns[e]];
    }
    o_.y[row] = sum;
    return true;
  }

  // It reads up to `kShortRow` more terms than it adds.
  static HWY_INLINE T Sum(const T* terms, int64_t count) {
    constexpr hn::ScalableTag<T> d;
    constexpr int kWide = hn::MaxLanes(d);
    auto sum = hn::Zero(d);
    for (; HWY_UNLIKELY(count > kShortRow); count -= kShortRow, terms += kShortRow) {
      PLAIT_UNROLL
      for (int i = 0; i < kShortRow; i += kWide) sum += hn::LoadU(d, terms + i);
    }
    const hn::RebindToSigned<decltype(d)> lanes;
    const auto limit = hn::Set(lanes, static_cast<hwy::MakeSigned<T>>(count));
    PLAIT_UNROLL
    for (int i = 0; i < kShortRow; i += kWide) {
      const auto counts = hn::RebindMask(d, hn::Iota(lanes, i) < limit);
      sum += hn::IfThenElseZero(counts, hn::LoadU(d, terms + i));
    }
    return hn::ReduceSum(d, sum);
  }

  // Makes the products of many rows in one loop, and then sums each short row with no loop.
  HWY_INLINE bool InBatches(int64_t row, int64_t end) const {
    constexpr int64_t kBatch = 1024;
    HWY_ALIGN T products[kBatch + kShortRow];
    while (row < end) {
      const int64_t first = o_.rows[row];
      if (o_.rows[row + 1] - first > kBatch) {
        if (!WriteRow(row++)) return false;
        continue;
      }
      const int64_t limit = std::min<int64_t>(first + kBatch, o_.rows[end]);
      int64_t e = first;
      const auto keep = [&](int i, hn::Vec128<T> elements) PLAIT_INLINE {
        hn::Store(elements * hn::LoadU(kShort, o_.a + e + i), kShort, products + (e - first) + i);
      };
      for (; e + kGroup <= limit; e += kGroup) {
        if (HWY_UNLIKELY(!SelectGroup(e, keep))) return false;
      }
      for (; e < limit; ++e) {
        if (o_.columns[e] >= o_.width) return false;
        products[e - first] = o_.a[e] * o_.x[o_.columns[e]];
      }
      std::fill_n(products + (limit - first), kShortRow, 0);
      for (; row < end && o_.rows[row + 1] <= limit; ++row)
        o_.y[row] = Sum(products + (o_.rows[row] - first), o_.rows[row + 1] - o_.rows[row]);
    }
    return true;
  }

  Operands<T, I> o_;
};

// Calls `visit(entry, row, column)` for each entry of COO or CSC, until one is out of range.
template <typename T, typename I, typename Visitor>
HWY_INLINE bool ForEachScattered(const SparsePattern& pattern, const Operands<T, I>& o,
                                 Visitor visit) {
  if (pattern.layout == SparseLayout::kCoo) {
#pragma GCC unroll 4
    for (int64_t e = 0; e < o.count; ++e) {
      if (HWY_UNLIKELY(o.rows[e] >= o.height || o.columns[e] >= o.width)) return false;
      visit(e, o.rows[e], o.columns[e]);
    }
    return true;
  }
  for (int64_t column = 0, e = 0, width = pattern.width; column < width; ++column) {
    for (const int64_t end = o.columns[column + 1]; e < end; ++e) {
      if (HWY_UNLIKELY(o.rows[e] >= o.height)) return false;
      visit(e, o.rows[e], column);
    }
  }
  return true;
}

// `to += value * from`. What is left of a row takes narrower vectors, since a masked store is slow,
// and slower still to read back.
template <typename D, typename T>
HWY_INLINE void AddScaled(D d, T value, const T* from, T* to, int64_t n) {
  constexpr int64_t kStep = hn::MaxLanes(d);
  for (; n >= kStep; n -= kStep, from += kStep, to += kStep)
    hn::StoreU(hn::MulAdd(hn::Set(d, value), hn::LoadU(d, from), hn::LoadU(d, to)), d, to);
  if constexpr (kStep > 1) {
    if (n > 0) AddScaled(hn::Half<D>(), value, from, to, n);
  }
}

// Writes all the rows. They have `kColumns`, unless that is 0.
template <typename D, typename I, int kColumns>
bool ScatterAll(const SparseWork& work, int64_t /*begin*/, int64_t /*end*/) {
  const Operands<hn::TFromD<D>, I> o(work);
  const int64_t n = kColumns > 0 ? kColumns : o.n;
  std::fill_n(o.y, work.pattern.height * n, 0);
  return ForEachScattered(work.pattern, o,
                          [&](int64_t e, int64_t row, int64_t column) PLAIT_INLINE {
                            if constexpr (kColumns == 1) {
                              o.y[row] += o.a[e] * o.x[column];
                            } else {
                              AddScaled(D(), o.a[e], o.x + column * n, o.y + row * n, n);
                            }
                          });
}

// The entries of the rows in range are listed a batch at a time, with no branch on which those are.
template <typename D, typename I>
bool ScatterRows(const SparseWork& work, int64_t begin, int64_t end) {
  using T = hn::TFromD<D>;
  constexpr int64_t kBatch = 512;
  struct Term {
    const T* from;
    T* to;
    T value;
  };
  const Operands<T, I> o(work);
  const bool fetch_x =
      work.pattern.layout == SparseLayout::kCoo && IsFar<T>(work.pattern.width, o.n);
  const bool fetch_y = IsFar<T>(end - begin, o.n);
  if (end - begin == work.pattern.height && !fetch_x && !fetch_y)
    return ScatterAll<D, I, 0>(work, begin, end);
  Term terms[kBatch];
  const auto add = [&terms, n = o.n, fetch_x, fetch_y](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (constexpr int64_t kAhead = kEntriesAhead / 2; i + kAhead < count) {
        if (fetch_x) Fetch(terms[i + kAhead].from, 0, n);
        if (fetch_y) Fetch(terms[i + kAhead].to, 0, n);
      }
      AddScaled(D(), terms[i].value, terms[i].from, terms[i].to, n);
    }
  };
  std::fill(o.y + begin * o.n, o.y + end * o.n, 0);
  int64_t listed = 0;
  const bool valid =
      ForEachScattered(work.pattern, o, [&](int64_t e, int64_t row, int64_t column) PLAIT_INLINE {
        terms[listed] = {o.x + column * o.n, o.y + row * o.n, o.a[e]};
        listed += static_cast<uint64_t>(row - begin) < static_cast<uint64_t>(end - begin);
        if (listed == kBatch) add(std::exchange(listed, 0));
      });
  add(listed);
  return valid;
}

template <typename D, typename I>
bool SampleEntries(const SparseWork& work, int64_t begin, int64_t end) {
  using T = hn::TFromD<D>;
  constexpr D d;
  const Operands<T, I> o(work);
  constexpr int64_t kStep = hn::MaxLanes(d);
  const bool csr = work.pattern.layout == SparseLayout::kCsr;
  const int64_t fetch_until = IsFar<T>(work.pattern.width, o.n) ? end - kEntriesAhead : 0;
  int64_t row =
      csr ? std::upper_bound(o.rows, o.rows + work.pattern.height, begin) - o.rows - 1 : 0;
  for (int64_t e = begin; e < end; ++e) {
    while (csr && o.rows[row + 1] <= e) ++row;
    if (e < fetch_until) Fetch(o.x, uint64_t{o.columns[e + kEntriesAhead]} * o.n, o.n);
    if (HWY_UNLIKELY(o.columns[e] >= o.width || (!csr && o.rows[e] >= o.height))) return false;
    const T* left = o.a + (csr ? row : static_cast<int64_t>(o.rows[e])) * o.n;
    const T* right = o.x + o.columns[e] * o.n;
    auto sum = hn::Zero(d);
    int64_t i = 0;
    for (; i + kStep < o.n; i += kStep)
      sum = hn::MulAdd(hn::LoadU(d, left + i), hn::LoadU(d, right + i), sum);
    sum = hn::MulAdd(hn::LoadN(d, left + i, o.n - i), hn::LoadN(d, right + i, o.n - i), sum);
    o.y[e] = hn::ReduceSum(d, sum);
  }
  return true;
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
  if (columns * sizeof(T) <= SparseLoops::kMostUnsharedBytes)
    loops.scatter = columns == kStep ? ScatterAll<D, I, kStep> : ScatterAll<D, I, 0>;
  if (columns == 1)
    return {VectorProduct<T, I>::Gather, ScatterAll<hn::Full128<T>, I, 1>, loops.sample};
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
  return PLAIT_DISPATCH(portable, ChooseSparseLoops)(dtype, index_type, columns);
}

}  // namespace plait::cpu
#endif
