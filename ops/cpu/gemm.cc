#include "ops/cpu/gemm.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "device/error.h"
#include "ops/cpu/epilogue.h"
#include "ops/cpu/panel.h"
#include "ops/cpu/planes.h"

namespace plait::cpu {
namespace {

constexpr int kA = 0;
constexpr int kB = 1;

// A block of `a`, two panels of `b` and the results in between share a core's second cache.
constexpr int64_t kMostBlockDepth = 512;
constexpr int64_t kBlockFloats = 64 << 10;
// When all of `b` stays in that cache, short blocks keep `a` and the results in the first.
constexpr int64_t kShortBlockRows = 48;

// `b` in the order that it is used: by block of the depth, then by panel, then by row.
struct Packing {
  int64_t depth() const { return segments * segment_depth; }
  int64_t floats() const { return depth() * simd->PaddedWidth(columns); }
  int64_t Offset(Range block, int64_t column) const {
    return block.begin * simd->PaddedWidth(columns) + column * block.size();
  }

  // Calls `body(block, panel)` with the ranges of k and n of each panel within `share`, in order.
  template <typename Body>
  void ForEachPanel(Range share, Body body) const {
    for (int64_t k = 0; k < depth(); k += block_depth) {
      for (int64_t n = share.begin; n < share.end; n += panel_columns) {
        body(Range{k, std::min(k + block_depth, depth())},
             Range{n, std::min(n + panel_columns, share.end)});
      }
    }
  }

  Source PackPanel(const float* b, Range block, Range panel, float* memory) const {
    const Target to = EmptyPanel(*simd, memory, block.size(), panel.size());
    for (int64_t k = block.begin, count = 0; k < block.end; k += count) {
      const int64_t within = k % segment_depth;
      count = std::min(segment_depth - within, block.end - k);
      const Source segment = {b + k / segment_depth * segment_stride, depth_stride, column_stride};
      simd->copy(segment.from(within, panel.begin), to.from(k - block.begin, 0), count,
                 panel.size());
    }
    return to;
  }

  // A panel of an unpacked `b`, for `rows` of the result.
  Source Panel(const float* b, Range block, Range panel, int64_t rows, float* scratch) const {
    const Source whole = {b, depth_stride, column_stride};
    if (segments > 1 || !ReadsInPlace(*simd, whole, rows, panel.size())) {
      return PackPanel(b, block, panel, scratch);
    }
    return whole.from(block.begin, panel.begin);
  }

  const Simd* simd;
  int64_t columns, panel_columns, segments, segment_depth, block_depth;
  int64_t column_stride, segment_stride, depth_stride;
};

// Packs each distinct matrix of `b`, and points the problem's strides at the result.
absl::StatusOr<WeightCache::Packed> PackAll(const ValueInfo& b, const Packing& packing,
                                            WeightCache& cache, GemmProblem& problem) {
  Strides& strides = problem.strides[kB];
  Shape distinct = problem.shape;
  distinct.back() = 1;
  std::string layout =
      ToString({packing.columns, packing.segments, packing.segment_depth, packing.column_stride,
                packing.segment_stride, packing.depth_stride});
  for (size_t axis = 0; axis < distinct.size(); ++axis) {
    if (strides[axis] == 0) distinct[axis] = 1;
    if (distinct[axis] > 1) layout += ToString({distinct[axis], strides[axis]});
  }
  const Planes matrices(distinct, {strides}, 0);
  strides = StridesOver(problem.shape, distinct);
  for (int64_t& stride : strides) stride *= packing.floats();

  const int64_t bytes = matrices.planes() * packing.floats() * SizeOf(DType::kFloat32);
  return cache.Get(b, std::move(layout), bytes,
                   [matrices, packing](const void* from, void* memory) {
                     auto* to = static_cast<float*>(memory);
                     for (int64_t i = 0; i < matrices.planes(); ++i, to += packing.floats()) {
                       packing.ForEachPanel({0, packing.columns}, [&](Range block, Range panel) {
                         packing.PackPanel(static_cast<const float*>(from) + matrices.Offset(0, i),
                                           block, panel, to + packing.Offset(block, panel.begin));
                       });
                     }
                     return absl::OkStatus();
                   });
}

// Into how many parts to cut the columns, with the rows cut to make up `tasks`. Each task pays for
// its products, and for bringing in its share of `b` and of `a`.
int ColumnParts(const Planes& planes, int64_t panel_columns, int tasks, bool gathers) {
  int best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (int parts = 1; parts <= tasks; ++parts) {
    if (tasks % parts != 0) continue;
    const int64_t rows = DivideUp(planes.planes() * planes.rows(), tasks / parts);
    const int64_t panels = DivideUp(DivideUp(planes.columns(), panel_columns), parts);
    const auto columns = static_cast<double>(std::min(panels * panel_columns, planes.columns()));
    const double cycles = static_cast<double>(rows) * (columns / 32 + (gathers ? 0.25 : 0.125)) +
                          static_cast<double>(DivideUp(rows, planes.rows())) * columns / 4;
    if (cycles < least) std::tie(least, best) = std::pair(cycles, parts);
  }
  return best;
}

class Gemm {
 public:
  Gemm(const OpContext& op, GemmProblem problem, const Packing& packing, Buffer packed, int tasks)
      : simd_(*packing.simd),
        packing_(packing),
        planes_(std::move(problem.shape), std::move(problem.strides), kB),
        epilogue_(op, planes_),
        owner_(std::move(packed)),
        packed_(static_cast<const float*>(owner_.handle)),
        patches_(std::move(problem.patches)),
        a_depth_stride_(problem.a_depth_stride),
        tasks_(tasks),
        column_parts_(ColumnParts(planes_, packing_.panel_columns, tasks, gathers())) {
    const bool b_stays = packed_ != nullptr && packing.floats() <= kBlockFloats;
    block_rows_ = std::min(
        planes_.rows(),
        b_stays ? kShortBlockRows : kBlockFloats / std::max<int64_t>(packing.block_depth, 128));
    if (gathers()) gathered_floats_ = block_rows_ * simd_.PaddedWidth(packing.block_depth);
    task_floats_ = gathered_floats_ + (packed_ ? 0 : packing.block_depth * packing_.panel_columns);
    task_floats_ = DivideUp(task_floats_, 16) * 16;
  }

  void Describe(KernelTraits& traits) const {
    traits.scratch_bytes = tasks_ * task_floats_ * static_cast<int64_t>(sizeof(float));
    if (epilogue_.residual_only() >= 0 && packing_.block_depth == packing_.depth()) {
      traits.overwritable.insert(epilogue_.residual_only());
    }
  }

  void operator()(const KernelArgs& args) const {
    RunTasks(args, tasks_, [&](int task) {
      const bool across = column_parts_ > 1;
      const Range columns = Share(planes_.columns(), across ? task % column_parts_ : 0,
                                  column_parts_, packing_.panel_columns);
      float* scratch = static_cast<float*>(args.scratch) + task * task_floats_;
      planes_.ForEachInShare(
          across ? task / column_parts_ : task, across ? tasks_ / column_parts_ : tasks_,
          [&](int64_t plane, Range rows) {
            const int64_t blocks =
                rows.size() <= block_rows_ ? 1 : DivideUp(rows.size(), block_rows_);
            for (int64_t i = 0; i < blocks; ++i) {
              const Range block = Share(rows.size(), i, blocks);
              MultiplyBlock(args, plane, {rows.begin + block.begin, rows.begin + block.end},
                            columns, scratch);
            }
          });
    });
  }

 private:
  // Whether blocks of `a` are copied, to make their rows unbroken.
  bool gathers() const { return patches_ || a_depth_stride_ != 1; }

  void MultiplyBlock(const KernelArgs& args, int64_t plane, Range rows, Range columns,
                     float* scratch) const {
    const float* b = (packed_ ? packed_ : args.input<float>(kB)) + planes_.Offset(kB, plane);
    const Target y = planes_.Of(planes_.operands() - 1, args.output<float>(), plane);
    const int64_t a_offset = planes_.Offset(kA, plane) + rows.begin * planes_.row_stride(kA);
    Source a{};
    packing_.ForEachPanel(columns, [&](Range block, Range panel) {
      if (panel.begin == columns.begin) a = BlockOfA(args, a_offset, rows.size(), block, scratch);
      const Source packed =
          packed_
              ? Source{b + packing_.Offset(block, panel.begin), simd_.PaddedWidth(panel.size()), 1}
              : packing_.Panel(b, block, panel, rows.size(), scratch + gathered_floats_);
      const float* next = packed.data;
      if (packed_) {
        next = b + (panel.end < columns.end ? packing_.Offset(block, panel.end)
                                            : packing_.Offset(Following(block), columns.begin));
      }
      const bool last = block.end == packing_.depth();
      const Finish finish = epilogue_.FinishAt(args, planes_, plane, rows.begin, panel.begin);
      simd_.multiply_panel({rows.size(), panel.size(), block.size(), a, packed,
                            y.from(rows.begin, panel.begin), block.begin > 0,
                            last ? &finish : nullptr, next});
      if (last) epilogue_.Complete(simd_, args, planes_, plane, rows, panel);
    });
  }

  // The block of the depth that is used after `block`, which after the last is the first again.
  Range Following(Range block) const {
    const int64_t begin = block.end < packing_.depth() ? block.end : 0;
    return {begin, std::min(begin + packing_.block_depth, packing_.depth())};
  }

  Source BlockOfA(const KernelArgs& args, int64_t offset, int64_t rows, Range block,
                  float* scratch) const {
    const Source a = {args.input<float>(kA), planes_.row_stride(kA), a_depth_stride_};
    const Target copy = {scratch, simd_.PaddedWidth(block.size()), 1};
    if (patches_) {
      patches_->Gather(simd_, a.data, {offset, a.row_stride, rows, block}, copy);
      return copy;
    }
    const Source part = {a.at(0, block.begin) + offset, a.row_stride, a.column_stride};
    if (!gathers()) return part;
    simd_.copy(part, copy, rows, block.size());
    return copy;
  }

  const Simd& simd_;
  Packing packing_;
  Planes planes_;
  Epilogue epilogue_;
  Buffer owner_;
  const float* packed_;  // Null if `b` is packed as it is used.
  std::optional<Patches> patches_;
  int64_t a_depth_stride_;
  int tasks_;
  int column_parts_;
  int64_t block_rows_ = 0;
  // Each task's scratch holds a block of `a`, then a panel.
  int64_t gathered_floats_ = 0;
  int64_t task_floats_ = 0;
};

}  // namespace

KernelOr CreateGemm(const OpContext& op, const Kernels& kernels, GemmProblem problem) {
  const int64_t depth = problem.segments * problem.segment_depth;
  const int64_t columns = problem.shape.back();
  const Simd& simd = kernels.simd();
  const Packing packing = {.simd = &simd,
                           .columns = columns,
                           .panel_columns = PanelColumns(simd, columns),
                           .segments = problem.segments,
                           .segment_depth = problem.segment_depth,
                           .block_depth = EvenPiece(depth, kMostBlockDepth),
                           .column_stride = problem.strides[kB].back(),
                           .segment_stride = problem.b_segment_stride,
                           .depth_stride = problem.b_depth_stride};
  WeightCache::Packed packed;
  if (const ValueInfo& b = *op.inputs[kB]; WeightCache::Keeps(b)) {
    ASSIGN_OR_RETURN(packed, PackAll(b, packing, kernels.weights(), problem));
  }
  KernelTraits traits = kernels.TraitsFor(op);
  traits.refresh = packed.refresh;
  Gemm gemm(op, std::move(problem), packing, std::move(packed.buffer), traits.tasks);
  gemm.Describe(traits);
  return MakeKernel(traits, std::move(gemm));
}

}  // namespace plait::cpu
