// ArgMax, ArgMin and TopK. Along a dense row, each first finds how good a winner must be, and then
// looks only at the elements that are.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/axes.h"
#include "ops/cpu/families.h"
#include "ops/cpu/planes.h"
#include "ops/sort_key.h"

namespace plait::cpu {
namespace {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

int64_t PlaceOfExtreme(const Simd& simd, Reduction extreme, const float* x, int64_t count) {
  float best = 0;
  simd.reduce_rows(extreme, 1, {x, 0, 1}, &best, 1, count);
  if (std::isnan(best)) return simd.find(x, count, kUnbounded, -kUnbounded);
  return simd.find(x, count, best, best);
}

template <Reduction kExtreme>
KernelOr CreateArgExtreme(const OpContext& op, const Kernels& kernels) {
  const Dims shape = op.shape(0);
  const int axis = *AxisOf(op);
  const int64_t inner = NumElements(shape.subspan(axis + 1));
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(
      traits, [&simd = kernels.simd(), length = shape[axis], inner,
               results = Planes({NumElements(shape.first(axis)), inner}, {{inner, 1}}),
               tasks = traits.tasks](const KernelArgs& args) {
        RunTasks(args, tasks, [&](int task) {
          results.ForEachBlockInShare(task, tasks, [&](int64_t, Range rows, Range columns) {
            for (int64_t row = rows.begin; row < rows.end; ++row) {
              const float* x = args.input<float>(0) + row * length * inner + columns.begin;
              int64_t* y = args.output<int64_t>() + row * inner + columns.begin;
              if (inner == 1) {
                *y = PlaceOfExtreme(simd, kExtreme, x, length);
              } else {
                simd.locate_in_columns(kExtreme, {x, inner, 1}, y, length, columns.size());
              }
            }
          });
        });
      });
}

bool AcceptsArgExtreme(const OpContext& op) {
  return IsFloat32(op) && op.attrs.Int("select_last_index") == 0 &&
         op.shape(0)[*AxisOf(op)] <= INT32_MAX;
}

// Ranks the elements of one row at a time.
class RowRanking {
 public:
  // A float's sort key differs from any other's in its upper 36 bits, which leaves room for an
  // index.
  static constexpr int64_t kLongest = 1 << 28;

  RowRanking(const Simd& simd, int64_t length, int64_t k, bool largest)
      : simd_(simd), length_(length), k_(k), groups_(simd.PaddedWidth(2 * k)), largest_(largest) {}

  int64_t scratch_words() const { return length_ + groups_ / 2; }

  void Run(const float* x, uint64_t* scratch, float* values, int64_t* indices,
           int64_t stride) const {
    uint64_t* end = scratch;
    if (length_ < 2 * groups_) {
      for (int64_t i = 0; i < length_; ++i) *end++ = Entry(x, i);
    } else {
      const float bar = Bar(x, scratch);
      float low = largest_ ? bar : -kUnbounded;
      float high = largest_ ? kUnbounded : bar;
      for (int64_t i = 0, passed = 0; (i += simd_.find(x + i, length_ - i, low, high)) < length_;
           ++i) {
        *end++ = Entry(x, i);
        if (std::isnan(x[i]) || ++passed != k_) continue;
        // From here on, a tie with the bar loses to k earlier elements.
        (largest_ ? low : high) = std::nextafter(bar, largest_ ? kUnbounded : -kUnbounded);
      }
    }
    if (end - scratch > k_ + kSpare) {
      std::nth_element(scratch, scratch + k_, end);
      end = scratch + k_;
    }
    std::sort(scratch, end);
    for (int64_t i = 0; i < k_; ++i) {
      indices[i * stride] = IndexOf(scratch[i]);
      values[i * stride] = x[IndexOf(scratch[i])];
    }
  }

 private:
  static constexpr uint64_t kIndexMask = kLongest - 1;
  // So many more than k are quicker to sort than to weed out.
  static constexpr int64_t kSpare = 8;

  // When a row is dealt into groups, the k best of their winners are k of its elements. So none
  // that is worse than the last of those can be among its own k best.
  float Bar(const float* x, uint64_t* scratch) const {
    auto* winners = reinterpret_cast<float*>(scratch + length_);
    simd_.reduce_columns(largest_ ? Reduction::kMax : Reduction::kMin, 1, {x, groups_, 1}, winners,
                         length_ / groups_, groups_);
    for (int64_t i = 0; i < groups_; ++i) scratch[i] = Entry(winners, i);
    std::nth_element(scratch, scratch + k_ - 1, scratch + groups_);
    return winners[IndexOf(scratch[k_ - 1])];
  }

  // The best sorts first, and of equals the earliest.
  uint64_t Entry(const float* x, int64_t i) const {
    const uint64_t key = SortKey(x[i]);
    return ((largest_ ? ~key : key) & ~kIndexMask) | i;
  }
  static int64_t IndexOf(uint64_t entry) { return static_cast<int64_t>(entry & kIndexMask); }

  const Simd& simd_;
  int64_t length_, k_, groups_;
  bool largest_;
};

// A lane that is not dense is first copied to a row, behind the ranking's own scratch.
KernelOr CreateTopK(const OpContext& op, const Kernels& kernels) {
  const int axis = *AxisOf(op);
  const int64_t length = op.shape(0)[axis];
  const int64_t inner = NumElements(Dims(op.shape(0)).subspan(axis + 1));
  const int64_t k = op.output().shape[axis];
  const int64_t lanes = op.type(0).elements() / length;
  const RowRanking ranking(kernels.simd(), length, k, op.attrs.Int("largest") != 0);
  const int64_t words = ranking.scratch_words() + (inner > 1 ? DivideUp(length, 2) : 0);
  KernelTraits traits = kernels.TraitsFor(op);
  traits.tasks = static_cast<int>(std::min<int64_t>(traits.tasks, lanes));
  traits.scratch_bytes = traits.tasks * words * int64_t{sizeof(uint64_t)};
  return MakeKernel(
      traits, [=, copy = kernels.simd().copy, tasks = traits.tasks](const KernelArgs& args) {
        RunTasks(args, tasks, [&](int task) {
          uint64_t* scratch = static_cast<uint64_t*>(args.scratch) + task * words;
          auto* row = reinterpret_cast<float*>(scratch + ranking.scratch_words());
          for (auto [lane, end] = Share(lanes, task, tasks); lane < end; ++lane) {
            const float* x = args.input<float>(0) + lane / inner * length * inner + lane % inner;
            if (inner > 1) copy({x, inner, 1}, {row, 1, 1}, length, 1);
            const int64_t first = lane / inner * k * inner + lane % inner;
            ranking.Run(inner > 1 ? row : x, scratch, args.output<float>(0) + first,
                        args.output<int64_t>(1) + first, inner);
          }
        });
      });
}

bool AcceptsTopK(const OpContext& op) {
  return IsFloat32(op) && op.shape(0)[*AxisOf(op)] <= RowRanking::kLongest;
}

}  // namespace

void AddRanking(std::vector<TunedKernel>& table) {
  table.push_back({"ArgMax", CreateArgExtreme<Reduction::kMax>, AcceptsArgExtreme});
  table.push_back({"ArgMin", CreateArgExtreme<Reduction::kMin>, AcceptsArgExtreme});
  table.push_back({"TopK", CreateTopK, AcceptsTopK});
}

}  // namespace plait::cpu
