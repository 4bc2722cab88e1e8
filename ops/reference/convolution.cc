#include "ops/convolution.h"

#include <algorithm>
#include <optional>

#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/product.h"
#include "ops/reference/taps.h"

namespace plait::reference {
namespace {

constexpr int64_t kDoubleSize = sizeof(double);

// What convolution and pooling share: a window that slides over each plane of the input.
struct Sliding {
  Sliding(const OpContext& op, Dims kernel)
      : window(*ResolveWindow(op.attrs, Spatial(op.shape(0)), kernel)),
        plane_size(NumElements(Spatial(op.shape(0)))),
        positions(NumElements(Spatial(op.output().shape))),
        input(op.type(0)),
        output(op.output()) {}

  template <typename Visitor>
  void ForEachTapAt(int64_t position, Visitor visit) const {
    ForEachTap(window, position, positions, visit);
  }

  Window window;
  int64_t plane_size, positions;
  View<double> input, output;
};

// For each group and each chunk of positions, multiplies the filters with the patches they see.
std::unique_ptr<Kernel> CreateConv(const OpContext& op) {
  const Sliding s(op, Spatial(op.shape(1)));
  const int64_t groups = op.attrs.Int("group");
  const int64_t images = op.shape(0)[0] * groups;
  const int64_t filters = op.shape(1)[0] / groups;
  const int64_t channels = op.shape(1)[1];
  const int64_t taps = NumElements(Spatial(op.shape(1)));
  const int64_t depth = channels * taps;
  const int64_t image_size = channels * s.plane_size;
  const int64_t patches_size = depth * std::min(kChunk, s.positions);
  const View<double> weights(op.type(1));
  const View<double> patches_view({DType::kFloat64, {patches_size}});
  const auto bias = op.has_input(2) ? std::optional(View<double>(op.type(2))) : std::nullopt;
  const KernelTraits traits = {.scratch_bytes = (image_size + patches_size) * kDoubleSize};
  return MakeKernel(traits, [=](const KernelArgs& args) {
    auto* image = static_cast<double*>(args.scratch);
    double* patches = image + image_size;
    for (int64_t n = 0; n < images; ++n) {
      s.input.Read(args.input(0), n * image_size, image_size, image);
      const int64_t first_filter = n % groups * filters;
      ForEachChunk(s.positions, [&](int64_t first, int64_t count) {
        std::fill_n(patches, depth * count, 0);
        for (int64_t p = 0; p < count && channels > 0; ++p) {
          s.ForEachTapAt(first + p, [&](int64_t tap, int64_t offset) {
            for (int64_t c = 0; c < channels; ++c) {
              patches[(c * taps + tap) * count + p] = image[c * s.plane_size + offset];
            }
          });
        }
        Multiply<double>({weights, args.input(1), first_filter * depth, depth},
                         {patches_view, patches, 0, count}, filters, depth, count,
                         [&](int64_t m, const Chunk<double>& sums) {
                           const double b = bias ? bias->Read(args.input(2), first_filter + m) : 0;
                           s.output.Generate(args.output(), (n * filters + m) * s.positions + first,
                                             count, [&](int64_t p) { return sums[p] + b; });
                         });
      });
    }
  });
}

// Writes `pool(args, sliding, plane number, plane, position)` for each position of each plane.
template <typename Pool>
std::unique_ptr<Kernel> PoolKernel(const OpContext& op, Pool pool) {
  const Sliding s(op, op.attrs.IntList("kernel_shape"));
  const int64_t planes = op.shape(0)[0] * op.shape(0)[1];
  return MakeKernel({.scratch_bytes = s.plane_size * kDoubleSize}, [=](const KernelArgs& args) {
    auto* plane = static_cast<double*>(args.scratch);
    for (int64_t n = 0; n < planes; ++n) {
      s.input.Read(args.input(0), n * s.plane_size, s.plane_size, plane);
      s.output.Generate(args.output(), n * s.positions, s.positions,
                        [&](int64_t position) { return pool(args, s, n, plane, position); });
    }
  });
}

std::unique_ptr<Kernel> CreateMaxPool(const OpContext& op) {
  const Dims sizes = Spatial(op.shape(0));
  Strides strides = RowMajorStrides(sizes);
  if (op.attrs.Int("storage_order") != 0) {
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      strides[axis] = NumElements(sizes.first(axis));
  }
  return PoolKernel(op, [storage = Walk(sizes, strides), has_indices = op.num_outputs > 1](
                            const KernelArgs& args, const Sliding& s, int64_t n,
                            const double* plane, int64_t position) {
    int64_t best = -1;
    s.ForEachTapAt(position, [&](int64_t /*tap*/, int64_t offset) {
      if (best < 0 || kAbove(plane[offset], plane[best])) best = offset;
    });
    if (has_indices) {
      args.output<int64_t>(1)[n * s.positions + position] =
          best < 0 ? -1 : n * s.plane_size + storage.OffsetOf(best);
    }
    return best < 0 ? -HUGE_VAL : plane[best];
  });
}

// How many taps of the window at `position` lie in the input or its padding.
double PaddedTaps(const Window& window, int64_t position) {
  double count = 1;
  for (auto axis = window.rbegin(); axis != window.rend(); position /= axis++->output) {
    count *= static_cast<double>(
        Taps(*axis, position % axis->output).Before(axis->input + axis->pad_end));
  }
  return count;
}

std::unique_ptr<Kernel> CreateAveragePool(const OpContext& op) {
  return PoolKernel(op, [count_padding = op.attrs.Int("count_include_pad") != 0](
                            const KernelArgs& /*args*/, const Sliding& s, int64_t /*n*/,
                            const double* plane, int64_t position) {
    double sum = 0;
    double count = 0;
    s.ForEachTapAt(position, [&](int64_t /*tap*/, int64_t offset) {
      sum += plane[offset];
      ++count;
    });
    return sum / (count_padding ? PaddedTaps(s.window, position) : count);
  });
}

}  // namespace

void RegisterConvolutionKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"Conv", CreateConv});
  kernels.push_back({"MaxPool", CreateMaxPool});
  kernels.push_back({"AveragePool", CreateAveragePool});
}

}  // namespace plait::reference
