#include <algorithm>
#include <compare>

#include "ops/axes.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"
#include "ops/sort_key.h"

namespace plait::reference {
namespace {

// Finds the `k` least of the keys that it is offered, with ties going to the earlier, in linear
// time but for their final sort. Whenever its room is full, it keeps the best `k`.
class Shortlist {
 public:
  struct Entry {
    uint64_t key;
    int64_t index;
    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  static int64_t BytesFor(int64_t k) { return 2 * k * int64_t{sizeof(Entry)}; }

  Shortlist(void* room, int64_t k) : entries_(static_cast<Entry*>(room)), k_(k) {}

  void Offer(uint64_t key, int64_t index) {
    if (key >= bar_ && index >= 2 * k_) return;
    entries_[size_++] = {key, index};
    if (size_ == 2 * k_) Prune();
  }

  // At least `k` have been offered.
  absl::Span<const Entry> Sorted() {
    Prune();
    std::sort(entries_, entries_ + k_);
    return absl::MakeSpan(entries_, k_);
  }

 private:
  void Prune() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + size_);
    size_ = k_;
    bar_ = entries_[k_ - 1].key;
  }

  Entry* entries_;
  int64_t k_;
  int64_t size_ = 0;
  uint64_t bar_ = 0;  // Once it has been full: the key that a newcomer must beat.
};

// The results are sorted whatever `sorted` says.
template <typename C>
std::unique_ptr<Kernel> TopKKernel(const OpContext& op) {
  const int axis = *AxisOf(op);
  const int64_t length = op.shape(0)[axis];
  const int64_t k = op.output().shape[axis];
  const int64_t lanes = op.output().elements() / k;
  const int64_t inner = NumElements(Dims(op.shape(0)).subspan(axis + 1));
  const int64_t size = SizeOf(op.dtype(0));
  const uint64_t flip = op.attrs.Int("largest") != 0 ? ~uint64_t{0} : 0;
  const View<C> input(op.dtype(0), Walk::Lanes(op.shape(0), {axis}));
  return MakeKernel({.scratch_bytes = Shortlist::BytesFor(k)}, [=](const KernelArgs& args) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Shortlist best(args.scratch, k);
      int64_t index = 0;
      input.ForEach(args.input(0), lane * length, length,
                    [&](C x) { best.Offer(SortKey(x) ^ flip, index++); });
      const int64_t from = lane / inner * length * inner + lane % inner;
      int64_t to = lane / inner * k * inner + lane % inner;
      for (const Shortlist::Entry& entry : best.Sorted()) {
        CopyBytes(args.output<char>(0) + to * size,
                  args.input<char>(0) + (from + entry.index * inner) * size, size);
        args.output<int64_t>(1)[to] = entry.index;
        to += inner;
      }
    }
  });
}

std::unique_ptr<Kernel> CreateTopK(const OpContext& op) {
  return VisitComputeType(op.dtype(0), [&]<typename C>() { return TopKKernel<C>(op); });
}

}  // namespace

void RegisterRankingKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"TopK", CreateTopK});
}

}  // namespace plait::reference
