// The sparse products. CSR is the fast layout, since each row of the result is then summed in
// registers, so another is turned into it wherever that is cheap or need be done only once.

#include "ops/sparse.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <ranges>
#include <type_traits>
#include <utility>

#include "device/error.h"
#include "ops/cpu/families.h"
#include "ops/cpu/simd_sparse.h"
#include "ops/cpu/work.h"

namespace plait::cpu {
namespace {

bool IsFloat32Or64(const OpContext& op) {
  return (op.dtype(3) == DType::kFloat32 || op.dtype(3) == DType::kFloat64) &&
         op.type(3).elements() > 0 && PatternOf(op, 0, 0).count > 0;
}

SparseLoops LoopsOf(const OpContext& op, const Kernels& kernels, const SparsePattern& pattern) {
  return SparseLoops::Select(kernels.portable(), op.dtype(3), pattern.index_type, op.shape(3)[1]);
}

// Runs `loop` from `start(task)` to `start(task + 1)` in each task.
template <typename Start>
absl::Status RunLoop(const KernelArgs& args, int tasks, SparseLoops::Loop loop,
                     const SparseWork& work, Start start) {
  std::atomic<bool> valid = true;
  RunTasks(args, tasks, [&](int task) {
    if (!loop(work, start(task), start(task + 1))) valid = false;
  });
  return valid ? absl::OkStatus() : Invalid("an index of a sparse operand is out of range");
}

// Shares out the rows of CSR so that each task has as much work, where a row counts as some
// entries.
absl::Status GatherInTasks(const KernelArgs& args, int tasks, SparseLoops::Loop gather,
                           const SparseWork& work) {
  constexpr int64_t kEntriesPerRow = 4;
  const SparsePattern& pattern = work.pattern;
  const auto first_row = [&](int task) {
    const int64_t before = (pattern.count + kEntriesPerRow * pattern.height) * task / tasks;
    return pattern.VisitIndices([&](const auto* offsets, const auto* /*columns*/) -> int64_t {
      const auto rows = std::views::iota(int64_t{0}, pattern.height);
      const auto early = [&](int64_t row) { return offsets[row] + kEntriesPerRow * row < before; };
      return std::ranges::partition_point(rows, early) - rows.begin();
    });
  };
  return RunLoop(args, tasks, gather, work, first_row);
}

// If the rows of COO are in range and never fall, writes the offsets that make it CSR.
template <typename I>
bool FindOffsets(const I* rows, int64_t count, int64_t height, I* offsets) {
  constexpr int64_t kGlance = 64;
  if (!std::is_sorted(rows, rows + std::min(count, kGlance))) return false;
  std::fill_n(offsets, height + 1, 0);
  for (I e = 0, previous = 0; e < count; previous = rows[e++]) {
    if (rows[e] < previous || rows[e] >= height) return false;
    offsets[rows[e] + 1] = e + 1;
  }
  std::partial_sum(offsets, offsets + height + 1, offsets, [](I a, I b) { return std::max(a, b); });
  return true;
}

KernelOr CreateInPlace(const OpContext& op, const Kernels& kernels, const SparsePattern& pattern) {
  KernelTraits traits = kernels.TraitsFor(op);
  if (pattern.layout == SparseLayout::kCoo)
    traits.scratch_bytes = (pattern.height + 1) * SizeOf(pattern.index_type);
  const int64_t columns = op.shape(3)[1];
  // Every task of a scatter looks at every entry, which only a larger product repays.
  constexpr int64_t kLeastSharedTerms = 1 << 19;
  const bool shares = columns * SizeOf(op.dtype(3)) > SparseLoops::kMostUnsharedBytes &&
                      pattern.count * columns >= kLeastSharedTerms;
  return MakeKernel(traits, [pattern, columns, parts = shares ? traits.tasks : 1,
                             loops = LoopsOf(op, kernels, pattern),
                             tasks = traits.tasks](const KernelArgs& args) {
    SparseWork work = {Located(pattern, args), args.input(2), args.input(3), args.output(),
                       columns};
    const auto find_offsets = [&]<typename I>(const I* rows, const I* /*columns*/) {
      return FindOffsets(rows, pattern.count, pattern.height, static_cast<I*>(args.scratch));
    };
    if (pattern.layout == SparseLayout::kCoo && work.pattern.VisitIndices(find_offsets)) {
      work.pattern.layout = SparseLayout::kCsr;
      work.pattern.rows = args.scratch;
    }
    if (work.pattern.layout == SparseLayout::kCsr)
      return GatherInTasks(args, tasks, loops.gather, work);
    return RunLoop(args, parts, loops.scatter, work,
                   [&](int part) { return pattern.height * part / parts; });
  });
}

// A constant pattern as CSR, in one buffer: for each entry its value, or if those change where to
// find it; then the offsets; then the columns.
class SortedPattern {
 public:
  SortedPattern(const SparsePattern& original, DType payload)
      : original_(original),
        payload_(payload),
        offsets_at_(DivideUp(original.count * SizeOf(payload), 8) * 8),
        columns_at_(offsets_at_ + (original.height + 1) * SizeOf(original.index_type)) {}

  int64_t bytes() const { return columns_at_ + original_.count * SizeOf(original_.index_type); }

  SparsePattern In(const void* buffer) const {
    SparsePattern sorted = original_;
    sorted.layout = SparseLayout::kCsr;
    sorted.rows = static_cast<const char*>(buffer) + offsets_at_;
    sorted.columns = static_cast<const char*>(buffer) + columns_at_;
    return sorted;
  }

  // A counting sort, which keeps the order within each row. `values` is null if they change.
  void Write(const void* values, void* buffer) const {
    In(buffer).VisitIndices([&]<typename I>(const I* rows, const I* sorted_columns) {
      const absl::Span<I> next(const_cast<I*>(rows), original_.height + 1);
      std::ranges::fill(next, 0);
      original_.ForEach([&](int64_t, int64_t row, int64_t) { ++next[row + 1]; });
      std::exclusive_scan(next.begin(), next.end(), next.begin(), I{0});
      original_.ForEach([&](int64_t entry, int64_t row, int64_t column) {
        const I place = next[row + 1]++;
        const_cast<I*>(sorted_columns)[place] = static_cast<I>(column);
        if (values == nullptr) {
          static_cast<I*>(buffer)[place] = static_cast<I>(entry);
        } else {
          MoveValue(payload_, values, entry, buffer, place);
        }
      });
    });
  }

  static void MoveValue(DType dtype, const void* from, int64_t source, void* to, int64_t target) {
    if (dtype == DType::kFloat32) {
      static_cast<float*>(to)[target] = static_cast<const float*>(from)[source];
    } else {
      static_cast<double*>(to)[target] = static_cast<const double*>(from)[source];
    }
  }

 private:
  SparsePattern original_;
  DType payload_;
  int64_t offsets_at_, columns_at_;
};

KernelOr CreateSorted(const OpContext& op, const Kernels& kernels, SparsePattern original) {
  original.rows = op.constant(0)->data();
  original.columns = op.constant(1)->data();
  const DType dtype = op.dtype(2);
  const void* values = op.constant(2) != nullptr ? op.constant(2)->data() : nullptr;
  const SortedPattern sorted(original, values != nullptr ? dtype : original.index_type);
  const auto address = [](const void* data) { return reinterpret_cast<uintptr_t>(data); };
  const std::string layout =
      absl::StrCat("csr ", original.height, " ", original.count, " ", op.type(1).ToString(), " ",
                   address(original.columns), " ", Name(dtype), " ", address(values));
  ASSIGN_OR_RETURN(Buffer buffer,
                   kernels.weights().Get(*op.constant(0), layout, sorted.bytes(), [&](void* to) {
                     sorted.Write(values, to);
                     return absl::OkStatus();
                   }));
  KernelTraits traits = kernels.TraitsFor(op);
  if (values == nullptr) traits.scratch_bytes = op.type(2).bytes();
  // Their addresses are in the key, so they must not pass to other constants.
  const std::pair sources(op.inputs[1]->constant, op.inputs[2]->constant);
  return MakeKernel(traits, [pattern = sorted.In(buffer.handle), buffer, sources, dtype,
                             columns = op.shape(3)[1], loops = LoopsOf(op, kernels, original),
                             tasks = traits.tasks](const KernelArgs& args) {
    SparseWork work = {pattern, buffer.handle, args.input(3), args.output(), columns};
    if (sources.second == nullptr) {
      work.a = args.scratch;
      RunTasks(args, tasks, [&](int task) {
        const Range share = Share(pattern.count, task, tasks);
        pattern.VisitIndices([&]<typename I>(const I* /*rows*/, const I* /*columns*/) {
          const auto* order = static_cast<const I*>(buffer.handle);
          for (int64_t e = share.begin; e < share.end; ++e)
            SortedPattern::MoveValue(dtype, args.input(2), order[e], args.scratch, e);
        });
      });
    }
    return GatherInTasks(args, tasks, loops.gather, work);
  });
}

KernelOr CreateSparseProduct(const OpContext& op, const Kernels& kernels) {
  const SparsePattern pattern = PatternOf(op, op.output().shape[0], op.shape(3)[0]);
  // The columns of CSC become indices, so they must fit the type.
  const bool sorts = pattern.layout != SparseLayout::kCsr && op.constant(0) && op.constant(1) &&
                     (pattern.index_type == DType::kInt64 || std::in_range<int32_t>(pattern.width));
  return sorts ? CreateSorted(op, kernels, pattern) : CreateInPlace(op, kernels, pattern);
}

KernelOr CreateSampledProduct(const OpContext& op, const Kernels& kernels) {
  const SparsePattern pattern = PatternOf(op, op.shape(2)[0], op.shape(3)[0]);
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [pattern, columns = op.shape(3)[1], tasks = traits.tasks,
                             loops = LoopsOf(op, kernels, pattern)](const KernelArgs& args) {
    SparseWork work = {Located(pattern, args), args.input(2), args.input(3), args.output(),
                       columns};
    if (pattern.layout == SparseLayout::kCsc) {
      work.pattern.layout = SparseLayout::kCsr;
      std::swap(work.pattern.height, work.pattern.width);
      std::swap(work.pattern.rows, work.pattern.columns);
      std::swap(work.a, work.x);
    }
    return RunLoop(args, tasks, loops.sample, work,
                   [&](int task) { return pattern.count * task / tasks; });
  });
}

}  // namespace

void AddSparse(std::vector<TunedKernel>& table) {
  table.push_back({"plait.SparseProduct", CreateSparseProduct, IsFloat32Or64});
  table.push_back({"plait.SampledProduct", CreateSampledProduct, IsFloat32Or64});
}

}  // namespace plait::cpu
