// Updates are applied in row-major order, so duplicate indices give the same result in every run.

#include <functional>
#include <type_traits>

#include "ops/axes.h"
#include "ops/reference/bytes.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/indices.h"
#include "ops/reference/walk.h"

namespace plait::reference {
namespace {

// Combines `bytes` of updates into the data.
using Merge = void (*)(void* data, const void* updates, int64_t bytes);

// `F` computes in `Wide`.
template <typename T, typename Wide, typename F>
void MergeElements(void* data, const void* updates, int64_t bytes) {
  // A file or a foreign array may hold any byte where a bool should be.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  auto* x = static_cast<Stored*>(data);
  const auto* y = static_cast<const Stored*>(updates);
  for (size_t i = 0; i < bytes / sizeof(T); ++i) {
    const Wide result = F()(static_cast<Wide>(x[i]), static_cast<Wide>(y[i]));
    x[i] = static_cast<T>(result);
  }
}

Merge MergeOf(const OpContext& op) {
  const std::string& reduction = op.attrs.String("reduction");
  return Visit(op.dtype(0), [&]<typename T>() -> Merge {
    using Ordered = std::conditional_t<std::is_integral_v<T> || sizeof(T) >= 4, T, float>;
    using Wrapped = std::conditional_t<std::is_integral_v<T>, uint64_t, Ordered>;
    if (reduction == "add") return MergeElements<T, Wrapped, std::plus<>>;
    if (reduction == "mul") return MergeElements<T, Wrapped, std::multiplies<>>;
    if (reduction == "max") return MergeElements<T, Ordered, decltype(kMax)>;
    return MergeElements<T, Ordered, decltype(kMin)>;
  });
}

// Copies the data unless the output lies on top of it, and then calls `scatter(args, put)`.
// `put(offset, i)` applies update number `i`, of `update_bytes`, at that byte offset.
template <typename Scatter>
std::unique_ptr<Kernel> ScatterKernel(const OpContext& op, int64_t update_bytes, Scatter scatter) {
  const Merge merge = op.attrs.String("reduction") == "none" ? nullptr : MergeOf(op);
  return MakeKernel({.overwritable = {0}},
                    [=, bytes = op.output().bytes()](const KernelArgs& args) {
                      char* data = args.output<char>();
                      const char* updates = args.input<char>(2);
                      if (data != args.input(0)) CopyBytes(data, args.input(0), bytes);
                      return scatter(args, [=](int64_t offset, int64_t i) {
                        if (merge != nullptr)
                          return merge(data + offset, updates + i * update_bytes, update_bytes);
                        CopyBytes(data + offset, updates + i * update_bytes, update_bytes);
                      });
                    });
}

std::unique_ptr<Kernel> CreateScatterElements(const OpContext& op) {
  const IndexedAxis axis(op.type(0), *AxisOf(op));
  const int64_t size = SizeOf(op.dtype(0));
  Strides strides = RowMajorStrides(op.shape(0));
  strides[axis.axis] = 0;
  return ScatterKernel(op, size,
                       [axis, size, lanes = Walk(op.shape(1), strides), indices = Indices(op),
                        count = op.type(1).elements()](const KernelArgs& args, auto put) {
                         for (int64_t i = 0; i < count; ++i) {
                           if (!axis.Contains(indices(args, i)))
                             return axis.Refuse(indices(args, i));
                         }
                         lanes.ForEachRun(
                             0, count, [&](int64_t done, int64_t n, int64_t lane, int64_t step) {
                               for (int64_t i = done; i < done + n; ++i, lane += step) {
                                 put(lane * size + axis.OffsetOf(indices(args, i)), i);
                               }
                             });
                         return absl::OkStatus();
                       });
}

std::unique_ptr<Kernel> CreateScatterND(const OpContext& op) {
  std::vector<IndexedAxis> axes;
  for (int i = 0; i < op.shape(1).back(); ++i) axes.emplace_back(op.type(0), i);
  const int64_t slices = NumElements(Dims(op.shape(1)).first(op.type(1).rank() - 1));
  return ScatterKernel(op, axes.empty() ? op.output().bytes() : axes.back().stride,
                       [axes, slices, indices = Indices(op)](const KernelArgs& args, auto put) {
                         for (int64_t slice = 0, i = 0; slice < slices; ++slice) {
                           int64_t offset = 0;
                           for (const IndexedAxis& axis : axes) {
                             const int64_t index = indices(args, i++);
                             if (!axis.Contains(index)) return axis.Refuse(index);
                             offset += axis.OffsetOf(index);
                           }
                           put(offset, slice);
                         }
                         return absl::OkStatus();
                       });
}

}  // namespace

void RegisterScatterKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"ScatterElements", CreateScatterElements});
  kernels.push_back({"ScatterND", CreateScatterND});
}

}  // namespace plait::reference
