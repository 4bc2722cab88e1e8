#include "ops/window_gradient.h"

#include <algorithm>

#include "ops/reference/bytes.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/taps.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

struct Geometry {
  explicit Geometry(const OpContext& op)
      : window(GradientWindow(op)),
        images(op.shape(0)[0]),
        pixels(NumElements(op.attrs.IntList("image"))),
        windows(NumElements(op.attrs.IntList("windows"))),
        channels(op.shape(0).back()) {}

  template <typename Visitor>
  void ForEachTapAt(int64_t position, Visitor visit) const {
    ForEachTap(window, position, windows, visit);
  }

  Window window;
  int64_t images, pixels, windows, channels;
};

// Of a tensor of patches. A pool's window may have more than an integer can count.
int64_t TapsIn(const TensorType& patches) { return patches.shape[patches.rank() - 2]; }

std::unique_ptr<Kernel> CreatePatches(const OpContext& op) {
  return MakeKernel(
      {}, [s = Geometry(op), taps = TapsIn(op.output()), bytes = op.output().bytes(),
           pixel_bytes = op.shape(0).back() * SizeOf(op.dtype(0))](const KernelArgs& args) {
        FillBytes(args.output<char>(), bytes, nullptr, 1);
        for (int64_t i = 0; i < s.images * s.windows; ++i) {
          s.ForEachTapAt(i % s.windows, [&](int64_t tap, int64_t pixel) {
            CopyBytes(args.output<char>() + (i * taps + tap) * pixel_bytes,
                      args.input<char>(0) + (i / s.windows * s.pixels + pixel) * pixel_bytes,
                      pixel_bytes);
          });
        }
      });
}

// Calls `add(args, geometry, image, window, sums)` for each window, to add to the sums of its
// image.
template <typename Add>
std::unique_ptr<Kernel> SummingIntoImages(const OpContext& op, Add add) {
  const Geometry s(op);
  const int64_t size = s.pixels * s.channels;
  const KernelTraits traits = {.scratch_bytes = size * int64_t{sizeof(double)}};
  return MakeKernel(traits, [=, output = View<double>(op.output())](const KernelArgs& args) {
    auto* sums = static_cast<double*>(args.scratch);
    for (int64_t image = 0; image < s.images; ++image) {
      std::fill_n(sums, size, 0);
      for (int64_t window = 0; window < s.windows; ++window) add(args, s, image, window, sums);
      output.Write(args.output(), image * size, size, sums);
    }
  });
}

std::unique_ptr<Kernel> CreateSumPatches(const OpContext& op) {
  return SummingIntoImages(op, [patches = View<double>(op.type(0)), taps = TapsIn(op.type(0))](
                                   const KernelArgs& args, const Geometry& s, int64_t image,
                                   int64_t window, double* sums) {
    s.ForEachTapAt(window, [&](int64_t tap, int64_t pixel) {
      double* sum = sums + pixel * s.channels;
      patches.ForEach(args.input(0), ((image * s.windows + window) * taps + tap) * s.channels,
                      s.channels, [&](double x) { *sum++ += x; });
    });
  });
}

std::unique_ptr<Kernel> CreateMaxPoolGradient(const OpContext& op) {
  return SummingIntoImages(op, [x = View<double>(op.type(0)), dy = View<double>(op.type(1))](
                                   const KernelArgs& args, const Geometry& s, int64_t image,
                                   int64_t window, double* sums) {
    for (int64_t c = 0; c < s.channels; ++c) {
      int64_t best = -1;
      double peak = 0;
      s.ForEachTapAt(window, [&](int64_t /*tap*/, int64_t pixel) {
        const double seen = x.Read(args.input(0), (image * s.pixels + pixel) * s.channels + c);
        if (best < 0 || kAbove(seen, peak)) std::tie(best, peak) = std::pair(pixel, seen);
      });
      if (best < 0) continue;
      sums[best * s.channels + c] +=
          dy.Read(args.input(1), (image * s.windows + window) * s.channels + c);
    }
  });
}

}  // namespace

void RegisterWindowGradientKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.Patches", CreatePatches});
  kernels.push_back({"plait.SumPatches", CreateSumPatches});
  kernels.push_back({"plait.MaxPoolGradient", CreateMaxPoolGradient});
}

}  // namespace plait::reference
