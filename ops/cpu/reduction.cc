// Reductions over neighbouring axes.

#include <algorithm>
#include <bit>
#include <optional>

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

std::optional<Sandwich> AsSandwich(const OpContext& op) {
  const Shape axes = *ReducedAxes(op);
  Sandwich sizes;
  for (int axis = 0; axis < op.type(0).rank(); ++axis) {
    const int64_t size = op.shape(0)[axis];
    if (!std::ranges::binary_search(axes, axis)) {
      (sizes.reduced > 1 ? sizes.inner : sizes.outer) *= size;
    } else if (sizes.inner > 1 && size > 1) {
      return std::nullopt;
    } else {
      sizes.reduced *= size;
    }
  }
  return sizes;
}

bool AcceptsReduction(const OpContext& op) {
  return op.dtype(0) == DType::kFloat32 && AsSandwich(op).has_value();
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

KernelOr CreateInBands(Reduction reduction, float scale, Sandwich sizes, int64_t bands,
                       KernelTraits traits, const Simd& simd) {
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

template <Reduction kReduction>
KernelOr CreateReduction(const OpContext& op, const Kernels& kernels) {
  const Sandwich sizes = *AsSandwich(op);
  const float scale = op.def->name == "ReduceMean" ? 1.0F / static_cast<float>(sizes.reduced) : 1;
  const KernelTraits traits = kernels.TraitsFor(op);
  if (const int64_t bands = BandsOf(sizes); bands > 1) {
    return CreateInBands(kReduction, scale, sizes, bands, traits, kernels.simd());
  }
  // No sum is shared between tasks, so its bits do not depend on their number.
  const Planes results({sizes.outer, sizes.inner}, {{sizes.inner, 1}});
  return MakeKernel(traits, [&simd = kernels.simd(), sizes, scale, results,
                             tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      results.ForEachBlockInShare(task, tasks, [&](int64_t, Range rows, Range columns) {
        const Source x = {args.input<float>(0), sizes.reduced * sizes.inner, 1};
        const Target y = {args.output<float>(), sizes.inner, 1};
        if (sizes.inner == 1) {
          return simd.reduce_rows(kReduction, scale, x.from(rows.begin, 0), y.at(rows.begin, 0),
                                  rows.size(), sizes.reduced);
        }
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          simd.reduce_columns(kReduction, scale, {x.at(row, columns.begin), sizes.inner, 1},
                              y.at(row, columns.begin), sizes.reduced, columns.size());
        }
      });
    });
  });
}

}  // namespace

void AddReduction(std::vector<TunedKernel>& table) {
  table.push_back({"ReduceSum", CreateReduction<Reduction::kSum>, AcceptsReduction});
  table.push_back({"ReduceMean", CreateReduction<Reduction::kSum>, AcceptsReduction});
  table.push_back({"ReduceMax", CreateReduction<Reduction::kMax>, AcceptsReduction});
  table.push_back({"ReduceMin", CreateReduction<Reduction::kMin>, AcceptsReduction});
}

}  // namespace plait::cpu
