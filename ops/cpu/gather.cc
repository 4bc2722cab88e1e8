// Ops that read what indices point to: as it is, blended with its neighbours, or to turn by it.

#include <algorithm>
#include <atomic>
#include <type_traits>
#include <utility>

#include "device/error.h"
#include "ops/axes.h"
#include "ops/cpu/families.h"
#include "ops/cpu/planes.h"
#include "ops/heads.h"
#include "ops/reference/bytes.h"
#include "ops/reference/indices.h"

namespace plait::cpu {
namespace {

using reference::IndexedAxis;

// Refuses the first that is out of range.
template <typename Index>
absl::Status CheckIndices(const IndexedAxis& axis, const Index* indices, int64_t count) {
  const Index* bad =
      std::find_if_not(indices, indices + count, [&](Index i) { return axis.Contains(i); });
  return bad == indices + count ? absl::OkStatus() : axis.Refuse(*bad);
}

// Copies `count` pieces of `bytes`. Piece `i` lies where its index says, from `x + i * step`. False
// if an index is out of range.
template <typename Index, typename Bytes>
bool GatherRun(const IndexedAxis axis, const char* x, int64_t step, const Index* indices, char* y,
               int64_t count, Bytes bytes) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i, x += step, y += bytes) {
    const int64_t index = indices[i];
    const uint64_t position = index < 0 ? index + axis.size : index;
    if (position >= static_cast<uint64_t>(axis.size)) [[unlikely]]
      return false;
    reference::CopyBytes(y, x + position * axis.stride, bytes);
  }
  return true;
}

// Each result is a piece of `bytes`. The operands of `planes` are the data in bytes, leaving out
// the indexed axis, and then the indices and the results.
template <typename Index>
KernelOr GatherPieces(const OpContext& op, const Kernels& kernels, Planes planes, int64_t bytes) {
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(
      traits, [axis = IndexedAxis(op.type(0), *AxisOf(op)), planes = std::move(planes), bytes,
               count = op.type(1).elements(), tasks = traits.tasks](const KernelArgs& args) {
        std::atomic<bool> in_range = true;
        RunTasks(args, tasks, [&](int task) {
          // Pieces may be large, so a few rows are cut across however short they are.
          const bool across = planes.planes() * planes.rows() < int64_t{8} * tasks;
          const Range columns = Share(planes.columns(), task, across ? tasks : 1);
          planes.ForEachInShare(task, across ? 1 : tasks, [&](int64_t plane, Range rows) {
            const Matrix<const char> x = planes.Of(0, args.input<char>(0), plane);
            const Matrix<const Index> indices = planes.Of(1, args.input<Index>(1), plane);
            const Matrix<char> y = planes.Of(2, args.output<char>(), plane);
            for (int64_t row = rows.begin; row < rows.end; ++row) {
              const auto gather = [&](auto size) {
                return GatherRun(axis, x.at(row, columns.begin), x.column_stride,
                                 indices.at(row, columns.begin), y.at(row, columns.begin),
                                 columns.size(), size);
              };
              if (!(bytes == 4 ? gather(std::integral_constant<int64_t, 4>()) : gather(bytes)))
                in_range = false;
            }
          });
        });
        return in_range ? absl::OkStatus() : CheckIndices(axis, args.input<Index>(1), count);
      });
}

KernelOr CreatePieceGather(const OpContext& op, const Kernels& kernels, Planes planes,
                           int64_t bytes) {
  const auto create = op.dtype(1) == DType::kInt64 ? GatherPieces<int64_t> : GatherPieces<int32_t>;
  return create(op, kernels, std::move(planes), bytes);
}

KernelOr CreateGather(const OpContext& op, const Kernels& kernels) {
  const IndexedAxis axis(op.type(0), *AxisOf(op));
  const int64_t count = op.type(1).elements();
  Planes planes({NumElements(Dims(op.shape(0)).first(axis.axis)), count},
                {{axis.size * axis.stride, 0}, {0, 1}, {count * axis.stride, axis.stride}});
  return CreatePieceGather(op, kernels, std::move(planes), axis.stride);
}

KernelOr CreateGatherElements(const OpContext& op, const Kernels& kernels) {
  const int64_t size = SizeOf(op.dtype(0));
  Shape shape = op.shape(1);
  std::vector<Strides> strides = {RowMajorStrides(op.shape(0)), RowMajorStrides(shape),
                                  RowMajorStrides(shape)};
  strides[0][*AxisOf(op)] = 0;
  for (const int operand : {0, 2}) {
    for (int64_t& stride : strides[operand]) stride *= size;
  }
  CollapseAxes(shape, absl::MakeSpan(strides));
  return CreatePieceGather(op, kernels, {std::move(shape), std::move(strides)}, size);
}

// With one index, a Gather is a slice, whose runs would each be a single piece.
bool HasSeveralIndices(const OpContext& op) { return op.type(1).elements() > 1; }

KernelOr CreateResample(const OpContext& op, const Kernels& kernels) {
  const Dims shape = op.shape(0);
  const int axis = *AxisOf(op);
  const int64_t inner = NumElements(shape.subspan(axis + 1));
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [blend = kernels.simd().blend, outer = NumElements(shape.first(axis)),
                             before = shape[axis], after = op.shape(1)[0], taps = op.shape(1)[1],
                             inner, tasks = traits.tasks](const KernelArgs& args) {
    RunTasks(args, tasks, [&](int task) {
      for (auto [row, end] = Share(outer * after, task, tasks); row < end;) {
        const int64_t position = row % after;
        const int64_t rows = std::min(after - position, end - row);
        blend({args.input<float>(0) + row / after * before * inner,
               args.input<int64_t>(1) + position * taps, args.input<float>(2) + position * taps,
               args.output<float>() + row * inner, rows, inner, taps});
        row += rows;
      }
    });
  });
}

KernelOr CreateRotation(const OpContext& op, const Kernels& kernels) {
  const Heads heads = *Heads::Of(op, 0, "num_heads");
  const bool indexed = op.has_input(3);
  KernelTraits traits = kernels.TraitsFor(op);
  traits.overwritable = {0};
  return MakeKernel(
      traits,
      [rotate = kernels.simd().rotate, heads, indexed, table = IndexedAxis(op.type(1), 0),
       samples = op.shape(indexed ? 3 : 1)[0], pairs = op.shape(1).back(),
       interleaved = op.attrs.Int("interleaved") != 0,
       tasks = traits.tasks](const KernelArgs& args) -> absl::Status {
        const int64_t* positions = indexed ? args.input<int64_t>(3) : nullptr;
        if (indexed) RETURN_IF_ERROR(CheckIndices(table, positions, samples * heads.length));
        const int64_t per_sample = heads.count * heads.length;
        RunTasks(args, tasks, [&](int task) {
          for (auto [row, end] = Share(heads.batch * per_sample, task, tasks); row < end; ++row) {
            const int64_t token = (samples == 1 ? 0 : row / per_sample * heads.length) +
                                  (heads.packed ? row / heads.count : row) % heads.length;
            const int64_t angles =
                indexed ? table.OffsetOf(positions[token]) / int64_t{sizeof(float)} : token * pairs;
            rotate({args.input<float>(0) + row * heads.depth, args.input<float>(1) + angles,
                    args.input<float>(2) + angles, args.output<float>() + row * heads.depth,
                    heads.depth, pairs, interleaved});
          }
        });
        return absl::OkStatus();
      });
}

bool AcceptsRotation(const OpContext& op) {
  return IsFloat32(op) && (!op.has_input(3) || op.dtype(3) == DType::kInt64);
}

}  // namespace

void AddGathers(std::vector<TunedKernel>& table) {
  table.push_back({"Gather", CreateGather, HasSeveralIndices});
  table.push_back({"GatherElements", CreateGatherElements});
  table.push_back({"plait.Resample", CreateResample, IsFloat32});
  table.push_back({"RotaryEmbedding", CreateRotation, AcceptsRotation});
}

}  // namespace plait::cpu
