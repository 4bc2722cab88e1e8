// Reductions. Each run of neighbouring axes is reduced in a stage of its own.

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/axes.h"
#include "ops/cpu/families.h"
#include "ops/cpu/planes.h"

namespace plait::cpu {
namespace {

// The input as [outer, reduced, inner].
struct Sandwich {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;
};

// At least one. The outermost axes go first, since their rows are the longest.
std::vector<Sandwich> StagesOf(const OpContext& op) {
  const Shape axes = *ReducedAxes(op);
  std::vector<Sandwich> stages(1);
  for (int axis = 0; axis < op.type(0).rank(); ++axis) {
    const int64_t size = op.shape(0)[axis];
    const bool reduced = size > 1 && std::ranges::binary_search(axes, axis);
    if (const Sandwich last = stages.back(); reduced && last.inner > 1) {
      stages.push_back({.outer = last.outer * last.inner});
    }
    for (Sandwich& earlier : absl::MakeSpan(stages).first(stages.size() - 1)) earlier.inner *= size;
    Sandwich& sizes = stages.back();
    (reduced ? sizes.reduced : sizes.reduced > 1 ? sizes.inner : sizes.outer) *= size;
  }
  return stages;
}

// Into how many bands of rows to cut a tall reduction, such as the mean of an image. Its neighbours
// share out the rows, so cutting across would move half of them to another core and back. The
// number of tasks has no say, so the bits do not depend on it.
int64_t BandsOf(const Sandwich& sizes) {
  constexpr int64_t kMostBands = 16, kLeastBandRows = 12, kMostColumns = 4096;
  if (sizes.inner == 1 || sizes.inner > kMostColumns) return 1;
  const int64_t bands = std::min(kMostBands / sizes.outer, sizes.reduced / kLeastBandRows);
  return static_cast<int64_t>(std::bit_floor<uint64_t>(bands));
}

std::unique_ptr<Kernel> CreateInBands(Reduction reduction, float scale, Sandwich sizes,
                                      int64_t bands, KernelTraits traits, const Simd& simd) {
  traits.scratch_bytes = sizes.outer * bands * sizes.inner * SizeOf(DType::kFloat32);
  return MakeKernel(traits, [=, &simd, tasks = traits.tasks](const KernelArgs& args) {
    const Source x = {args.input<float>(0), sizes.inner, 1};
    const Target parts = {static_cast<float*>(args.scratch), sizes.inner, 1};
    RunTasks(args, tasks, [&](int task) {
      const Range share = Share(sizes.outer * bands, task, tasks);
      for (int64_t i = share.begin; i < share.end; ++i) {
        const Range rows = Share(sizes.reduced, i % bands, bands);
        simd.reduce_columns(reduction, 1, x.from(i / bands * sizes.reduced + rows.begin, 0),
                            parts.at(i, 0), rows.size(), sizes.inner);
      }
    });
    for (int64_t i = 0; i < sizes.outer; ++i) {
      simd.reduce_columns(reduction, scale, parts.from(i * bands, 0),
                          args.output<float>() + i * sizes.inner, bands, sizes.inner);
    }
  });
}

std::unique_ptr<Kernel> CreateStage(Reduction reduction, float scale, Sandwich sizes,
                                    const KernelTraits& traits, const Simd& simd) {
  if (const int64_t bands = BandsOf(sizes); bands > 1) {
    return CreateInBands(reduction, scale, sizes, bands, traits, simd);
  }
  // No sum is shared between tasks, so its bits do not depend on their number.
  const Planes results({sizes.outer, sizes.inner}, {{sizes.inner, 1}});
  return MakeKernel(traits, [&simd, reduction, sizes, scale, results,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      results.ForEachBlockInShare(task, tasks, [&](int64_t, Range rows, Range columns) {
        const Source x = {args.input<float>(0), sizes.reduced * sizes.inner, 1};
        const Target y = {args.output<float>(), sizes.inner, 1};
        if (sizes.inner == 1) {
          return simd.reduce_rows(reduction, scale, x.from(rows.begin, 0), y.at(rows.begin, 0),
                                  rows.size(), sizes.reduced);
        }
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          simd.reduce_columns(reduction, scale, {x.at(row, columns.begin), sizes.inner, 1},
                              y.at(row, columns.begin), sizes.reduced, columns.size());
        }
      });
    });
  });
}

template <Reduction kReduction>
KernelOr CreateReduction(const OpContext& op, const Kernels& kernels) {
  const int64_t count = op.type(0).elements() / op.output().elements();
  const float scale = op.def->name == "ReduceMean" ? 1.0F / static_cast<float>(count) : 1;
  const std::vector<Sandwich> stages = StagesOf(op);
  KernelTraits traits = kernels.TraitsFor(op);
  if (stages.size() == 1) return CreateStage(kReduction, scale, stages[0], traits, kernels.simd());

  // The scratch holds each stage's own, and after that its result.
  struct Stage {
    std::unique_ptr<Kernel> kernel;
    int64_t scratch, result;
  };
  std::vector<Stage> chain;
  const auto reserve = [&](int64_t bytes) {
    const int64_t padded = DivideUp(bytes, kBufferAlignment) * int64_t{kBufferAlignment};
    return std::exchange(traits.scratch_bytes, traits.scratch_bytes + padded);
  };
  for (const Sandwich& sizes : stages) {
    const int64_t bytes = sizes.outer * sizes.inner * SizeOf(DType::kFloat32);
    const int tasks = TasksFor({.bytes = static_cast<double>(bytes * sizes.reduced)}, traits.tasks);
    auto kernel = CreateStage(kReduction, &sizes == &stages.back() ? scale : 1, sizes,
                              {.tasks = tasks}, kernels.simd());
    const int64_t scratch = reserve(kernel->traits().scratch_bytes);
    chain.push_back({std::move(kernel), scratch, reserve(bytes)});
  }
  return MakeKernel(traits, [chain = std::move(chain)](const KernelArgs& args) -> absl::Status {
    auto* scratch = static_cast<char*>(args.scratch);
    const void* x = args.input(0);
    for (const Stage& stage : chain) {
      void* y = &stage == &chain.back() ? args.output() : scratch + stage.result;
      RETURN_IF_ERROR(stage.kernel->Run({&x, &y, scratch + stage.scratch, args.pool}));
      x = y;
    }
    return absl::OkStatus();
  });
}

}  // namespace

void AddReduction(std::vector<TunedKernel>& table) {
  table.push_back({"ReduceSum", CreateReduction<Reduction::kSum>, IsFloat32});
  table.push_back({"ReduceMean", CreateReduction<Reduction::kSum>, IsFloat32});
  table.push_back({"ReduceMax", CreateReduction<Reduction::kMax>, IsFloat32});
  table.push_back({"ReduceMin", CreateReduction<Reduction::kMin>, IsFloat32});
}

}  // namespace plait::cpu
