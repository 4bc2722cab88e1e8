#include "ops/cpu/gemm.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/cpu/epilogue.h"
#include "ops/cpu/packing.h"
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

// Whether tasks had better share out the depth, and add up their results, as for the gradient of
// weights. Each then reads only its own part of both operands.
bool SharesDepth(const Planes& planes, int64_t depth, int tasks) {
  const int64_t results = planes.rows() * planes.columns();
  return tasks > 1 && planes.planes() == 1 && depth >= 128 * tasks && results <= 2 * kBlockFloats &&
         depth * (planes.rows() + planes.columns()) >= 2 * tasks * results;
}

// Into how many parts to cut the columns, with the rows cut to make up `tasks`. Each task pays for
// its products, and for bringing in its share of `b` and of `a`. Its neighbours share out rows, so
// a cut across also moves some of `a` and of the results between cores.
int ColumnParts(const Planes& planes, const Packing& packing, int tasks, bool gathers) {
  const int64_t panel_columns = packing.panel_columns;
  return CheapestDivisor(tasks, [&](int parts) {
    const int64_t rows = DivideUp(planes.planes() * planes.rows(), tasks / parts);
    const int64_t panels = DivideUp(DivideUp(planes.columns(), panel_columns), parts);
    const auto columns = static_cast<double>(std::min(panels * panel_columns, planes.columns()));
    const auto depth = static_cast<double>(std::max<int64_t>(packing.depth(), 1));
    const double moved = (1 - 1.0 / parts) * (1 + columns / depth);
    const double row_cycles = columns / 32 + (gathers ? 0.25 : 0.125) + moved / 2;
    return static_cast<double>(rows) * row_cycles +
           static_cast<double>(DivideUp(rows, planes.rows())) * columns / 4;
  });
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
        column_parts_(ColumnParts(planes_, packing_, tasks, gathers())),
        shares_depth_(!packed_ && a_depth_stride_ != 1 &&
                      SharesDepth(planes_, packing.depth(), tasks)) {
    if (shares_depth_)
      packing_.block_depth = EvenPiece(DivideUp(packing.depth(), tasks), kMostBlockDepth);
    const bool b_stays = packed_ != nullptr && packing.floats() <= kBlockFloats;
    block_rows_ = std::min(
        planes_.rows(),
        b_stays ? kShortBlockRows : kBlockFloats / std::max<int64_t>(packing_.block_depth, 128));
    if (gathers()) gathered_floats_ = block_rows_ * simd_.PaddedWidth(packing_.block_depth);
    task_floats_ = gathered_floats_ + (packed_ ? 0 : packing_.block_depth * packing_.panel_columns);
    sums_at_ = task_floats_;
    if (shares_depth_) task_floats_ += planes_.rows() * planes_.columns();
    task_floats_ = PaddedToLines(task_floats_);
  }

  void Describe(KernelTraits& traits) const {
    traits.scratch_bytes = tasks_ * task_floats_ * static_cast<int64_t>(sizeof(float));
    if (epilogue_.residual_only() >= 0 && packing_.block_depth == packing_.depth()) {
      traits.overwritable.insert(epilogue_.residual_only());
    }
  }

  void operator()(const KernelArgs& args) const {
    if (shares_depth_) return MultiplyByDepth(args);
    RunTasks(args, tasks_, [&](int task) {
      const bool across = column_parts_ > 1;
      const Range columns = Share(planes_.columns(), across ? task % column_parts_ : 0,
                                  column_parts_, packing_.panel_columns);
      planes_.ForEachInShare(across ? task / column_parts_ : task,
                             across ? tasks_ / column_parts_ : tasks_,
                             [&](int64_t plane, Range rows) {
                               MultiplyRows(args, {plane, rows, columns, {0, packing_.depth()}},
                                            Result(args, plane), Scratch(args, task));
                             });
    });
  }

 private:
  struct Part {
    int64_t plane;
    Range rows, columns, depth;
  };

  // Whether blocks of `a` are copied, to make their rows unbroken.
  bool gathers() const { return patches_ || a_depth_stride_ != 1; }

  float* Scratch(const KernelArgs& args, int task) const {
    return task_floats_ == 0 ? nullptr : TaskScratch(args, task, tasks_, task_floats_);
  }
  Target Result(const KernelArgs& args, int64_t plane) const {
    return planes_.Of(planes_.operands() - 1, args.output<float>(), plane);
  }

  void MultiplyByDepth(const KernelArgs& args) const {
    const Range columns = {0, planes_.columns()};
    const auto sums = [&](int task) {
      float* own = static_cast<float*>(args.scratch) + task * task_floats_ + sums_at_;
      return task == 0 ? Result(args, 0) : Target{own, columns.end, 1};
    };
    RunTasks(args, tasks_, [&](int task) {
      MultiplyRows(args, {0, {0, planes_.rows()}, columns, Share(packing_.depth(), task, tasks_)},
                   sums(task), Scratch(args, task));
    });
    RunTasks(args, tasks_, [&](int task) {
      const Range rows = Share(planes_.rows(), task, tasks_);
      if (rows.size() == 0) return;
      const Target y = sums(0).from(rows.begin, 0);
      for (int other = 1; other < tasks_; ++other) {
        simd_.add(sums(other).from(rows.begin, 0), y, rows.size(), columns.end);
      }
      epilogue_.Apply(simd_, args, planes_, 0, rows, columns);
    });
  }

  void MultiplyRows(const KernelArgs& args, Part part, Target y, float* scratch) const {
    const Range rows = part.rows;
    const int64_t blocks = rows.size() <= block_rows_ ? 1 : DivideUp(rows.size(), block_rows_);
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = Share(rows.size(), i, blocks);
      part.rows = {rows.begin + block.begin, rows.begin + block.end};
      MultiplyBlock(args, part, y, scratch);
    }
  }

  void MultiplyBlock(const KernelArgs& args, const Part& part, Target y, float* scratch) const {
    const auto [plane, rows, columns, depth] = part;
    const float* b = (packed_ ? packed_ : args.input<float>(kB)) + planes_.Offset(kB, plane);
    const int64_t a_offset = planes_.Offset(kA, plane) + rows.begin * planes_.row_stride(kA);
    Source a{};
    packing_.ForEachPanel(depth, columns, [&](Range block, Range panel) {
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
      const bool last = block.end == depth.end && !shares_depth_;
      const Finish finish = epilogue_.FinishAt(args, planes_, plane, rows.begin, panel.begin);
      const Target results = y.from(rows.begin, panel.begin);
      simd_.multiply_panel({rows.size(), panel.size(), block.size(), a, packed, results,
                            block.begin > depth.begin, last ? &finish : nullptr, next});
      if (last) epilogue_.Complete(simd_, args, planes_, plane, rows, panel, results);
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
  bool shares_depth_;
  int64_t block_rows_ = 0;
  // Each task's scratch holds a block of `a`, a panel, and its sums if it shares the depth.
  int64_t gathered_floats_ = 0;
  int64_t sums_at_ = 0;
  int64_t task_floats_ = 0;
};

}  // namespace

Packing PackingOf(const GemmProblem& problem, const Simd& simd) {
  Packing packing =
      Packing::Of(simd, problem.segments * problem.segment_depth, problem.shape.back(),
                  problem.b_depth_stride, problem.strides[kB].back(), kMostBlockDepth);
  packing.segments = problem.segments;
  packing.segment_depth = problem.segment_depth;
  packing.segment_stride = problem.b_segment_stride;
  return packing;
}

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
  const auto pack = [matrices, packing](const void* from, void* memory) {
    auto* to = static_cast<float*>(memory);
    for (int64_t i = 0; i < matrices.planes(); ++i, to += packing.floats()) {
      packing.PackMatrix(static_cast<const float*>(from) + matrices.Offset(0, i), to);
    }
    return absl::OkStatus();
  };
  return cache.Get(b, std::move(layout), bytes, pack);
}

KernelOr CreateGemm(const OpContext& op, const Kernels& kernels, GemmProblem problem) {
  const Packing packing = PackingOf(problem, kernels.simd());
  WeightCache::Packed packed;
  if (const ValueInfo& b = *op.inputs[kB]; WeightCache::Keeps(b)) {
    ASSIGN_OR_RETURN(packed, PackAll(b, packing, kernels.weights(), problem));
  }
  KernelTraits traits = kernels.TraitsFor(op);
  traits.refresh = packed.refresh;
  // Packed weights stay in the caches of the cores that use them. Any others have to be fetched.
  if (const Cost cost = CostOf(op); packed.buffer.handle == nullptr) {
    traits.tasks = TasksFor({cost.flops / 2, cost.bytes / 2}, traits.tasks);
  }
  Gemm gemm(op, std::move(problem), packing, std::move(packed.buffer), traits.tasks);
  gemm.Describe(traits);
  return MakeKernel(traits, std::move(gemm));
}

}  // namespace plait::cpu
