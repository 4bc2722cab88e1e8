#include <algorithm>
#include <optional>

#include "ops/axes.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/indices.h"
#include "ops/reference/walk.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateGather(const OpContext& op) {
  const IndexedAxis axis(op.type(0), *AxisOf(op));
  const int64_t tables = NumElements(Dims(op.shape(0)).first(axis.axis));
  return MakeKernel({}, [axis, tables, indices = Indices(op),
                         count = op.type(1).elements()](const KernelArgs& args) {
    char* to = args.output<char>();
    for (int64_t t = 0; t < tables; ++t) {
      const char* table = args.input<char>(0) + t * axis.size * axis.stride;
      for (int64_t i = 0; i < count; ++i, to += axis.stride) {
        const int64_t index = indices(args, i);
        if (!axis.Contains(index)) return axis.Refuse(index);
        CopyBytes(to, table + axis.OffsetOf(index), axis.stride);
      }
    }
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> CreateGatherElements(const OpContext& op) {
  const IndexedAxis axis(op.type(0), *AxisOf(op));
  Strides strides = RowMajorStrides(op.shape(0));
  strides[axis.axis] = 0;
  return MakeKernel(
      {}, [axis, lanes = Walk(op.shape(1), strides), indices = Indices(op),
           count = op.type(1).elements(), size = SizeOf(op.dtype(0))](const KernelArgs& args) {
        for (int64_t i = 0; i < count; ++i) {
          if (!axis.Contains(indices(args, i))) return axis.Refuse(indices(args, i));
        }
        lanes.ForEachRun(0, count, [&](int64_t done, int64_t n, int64_t offset, int64_t step) {
          for (int64_t i = done; i < done + n; ++i, offset += step) {
            const char* lane = args.input<char>(0) + offset * size;
            CopyBytes(args.output<char>() + i * size, lane + axis.OffsetOf(indices(args, i)), size);
          }
        });
        return absl::OkStatus();
      });
}

std::unique_ptr<Kernel> CreateGatherND(const OpContext& op) {
  const auto batch_rank = static_cast<int>(op.attrs.Int("batch_dims"));
  std::vector<IndexedAxis> axes;
  for (int i = 0; i < op.shape(1).back(); ++i) axes.emplace_back(op.type(0), batch_rank + i);
  const int64_t rows = op.type(1).elements() / std::ssize(axes);
  const int64_t rows_per_batch = rows / NumElements(Dims(op.shape(1)).first(batch_rank));
  return MakeKernel(
      {}, [axes, rows, rows_per_batch, indices = Indices(op)](const KernelArgs& args) {
        const int64_t row_bytes = axes.back().stride;
        for (int64_t row = 0, i = 0; row < rows; ++row) {
          int64_t offset = row / rows_per_batch * axes[0].size * axes[0].stride;
          for (const IndexedAxis& axis : axes) {
            const int64_t index = indices(args, i++);
            if (!axis.Contains(index)) return axis.Refuse(index);
            offset += axis.OffsetOf(index);
          }
          CopyBytes(args.output<char>() + row * row_bytes, args.input<char>(0) + offset, row_bytes);
        }
        return absl::OkStatus();
      });
}

std::unique_ptr<Kernel> CreateTrilu(const OpContext& op) {
  const int64_t width = op.shape(0).back();
  const int64_t height = op.shape(0)[op.shape(0).size() - 2];
  const int64_t rows = op.type(0).elements() / width;
  const int64_t size = SizeOf(op.dtype(0));
  const bool upper = op.attrs.Int("upper") != 0;
  const std::optional<Indices> shift = op.has_input(1) ? std::optional(Indices(op)) : std::nullopt;
  return MakeKernel({}, [=](const KernelArgs& args) {
    const int64_t diagonal = shift ? std::clamp((*shift)(args, 0), -height, width) : 0;
    FillBytes(args.output<char>(), rows * width * size, nullptr, size);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t cut = std::clamp<int64_t>(row % height + diagonal + (upper ? 0 : 1), 0, width);
      const int64_t offset = (row * width + (upper ? cut : 0)) * size;
      CopyBytes(args.output<char>() + offset, args.input<char>(0) + offset,
                (upper ? width - cut : cut) * size);
    }
  });
}

}  // namespace

void RegisterIndexingKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"Gather", CreateGather});
  kernels.push_back({"GatherElements", CreateGatherElements});
  kernels.push_back({"GatherND", CreateGatherND});
  kernels.push_back({"Trilu", CreateTrilu});
}

}  // namespace plait::reference
