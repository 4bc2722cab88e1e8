// Reads an image at points between its pixels, and the reverse of that.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "ops/channels_last.h"
#include "ops/cubic.h"
#include "ops/reference/families.h"
#include "ops/reference/weighted_pixel.h"

namespace plait::reference {
namespace {

// Sums `kCount` channels in registers.
template <int kCount, typename T>
void BlendSome(absl::Span<const WeightedPixel<T>> pixels, const T* image, T* y, int64_t channels) {
  std::array<T, kCount> sums{};
  for (const auto [pixel, weight] : pixels) {
    if (pixel < 0) continue;
#pragma GCC unroll 16
    for (int c = 0; c < kCount; ++c) sums[c] += weight * image[pixel * channels + c];
  }
  std::ranges::copy(sums, y);
}

template <typename T>
void Blend(absl::Span<const WeightedPixel<T>> pixels, const T* image, T* y, int64_t channels) {
  int64_t c = 0;
  for (; c + 16 <= channels; c += 16) BlendSome<16>(pixels, image + c, y + c, channels);
  for (; c < channels; ++c) BlendSome<1>(pixels, image + c, y + c, channels);
}

// The reverse of that.
template <typename T>
void Spread(absl::Span<const WeightedPixel<T>> pixels, const T* y, T* image, int64_t channels) {
  for (const auto [pixel, weight] : pixels) {
    if (pixel >= 0) AddWeighted(weight, y, image + pixel * channels, channels);
  }
}

// Finds the pixels that a point of plait.Sample is interpolated from. `kBilinear` promises two
// linear axes, so that its loops unroll.
template <typename T, bool kBilinear>
class Stencil {
 public:
  Stencil(const Attributes& attrs, Dims image)
      : width_(attrs.String("mode") == "nearest"  ? 1
               : attrs.String("mode") == "linear" ? 2
                                                  : 4),
        zeros_(attrs.String("padding_mode") == "zeros"),
        reflects_(attrs.String("padding_mode") == "reflection"),
        corners_(attrs.Int("align_corners") != 0),
        in_pixels_(attrs.Int("in_pixels") != 0),
        slope_(attrs.Int("slope")),
        sizes_(image.rbegin(), image.rend()) {}

  int axes() const { return kBilinear ? 2 : static_cast<int>(sizes_.size()); }
  int width() const { return kBilinear ? 2 : width_; }
  int64_t size() const { return int64_t{1} << (width() / 2 * axes()); }

  // Writes `size()` pixels.
  void Find(const T* point, WeightedPixel<T>* __restrict found) const {
    found[0] = {0, 1};
    int64_t count = 1;
    int64_t stride = 1;
    const int rank = axes();
#pragma GCC unroll 2
    for (int axis = 0; axis < rank; stride *= sizes_[axis++], count *= width()) {
      const auto [first, fraction] = Locate(point[axis], sizes_[axis]);
#pragma GCC unroll 2
      for (int tap = width() - 1; tap >= 0; --tap) {
        const int64_t position = Pad(first + tap, sizes_[axis]);
        const int64_t step = position < 0 ? kOutside : position * stride;
        const T weight = axis == slope_ ? Slope(tap, fraction) * PixelsPerUnit(sizes_[axis])
                                        : Weight(tap, fraction);
        for (int64_t i = 0; i < count; ++i) {
          found[tap * count + i] = {found[i].pixel + step, found[i].weight * weight};
        }
      }
    }
  }

 private:
  static constexpr double kCubicSlope = -0.75;
  static constexpr int64_t kOutside = -(int64_t{1} << 56);

  T PixelsPerUnit(int64_t size) const {
    return in_pixels_ ? 1 : static_cast<T>(corners_ ? size - 1 : size) / 2;
  }
  int64_t Period(int64_t size) const {
    return corners_ ? std::max<int64_t>(2 * size - 2, 1) : 2 * size;
  }

  // The position of the first tap, and how far the point is past a pixel. That is NaN if the point
  // is nowhere.
  [[gnu::always_inline]] std::pair<int64_t, T> Locate(T coordinate, int64_t size) const {
    T x = coordinate;
    if (!in_pixels_) x = (x + 1) * PixelsPerUnit(size) - (corners_ ? T{0} : T{0.5});
    // This far out, all the taps see the same padding.
    x = reflects_ ? std::fmod(x, static_cast<T>(Period(size)))
                  : std::clamp<T>(x, -4, static_cast<T>(size + 4));
    if (std::isnan(x)) return {0, x};
    if (width() == 1) return {std::llrint(x), 0};
    auto floor = static_cast<int64_t>(x);
    floor -= static_cast<T>(floor) > x ? 1 : 0;
    return {floor + 1 - width() / 2, x - static_cast<T>(floor)};
  }

  // The pixel that `position` shows, or -1 for a zero.
  int64_t Pad(int64_t position, int64_t size) const {
    if (0 <= position && position < size) return position;
    if (!reflects_) return zeros_ ? -1 : std::clamp<int64_t>(position, 0, size - 1);
    const int64_t period = Period(size);
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase - (corners_ ? 0 : 1);
  }

  T Weight(int tap, T fraction) const {
    if (width() < 4) return tap == 0 ? 1 - fraction : fraction;
    if (std::isnan(fraction)) return fraction;
    return static_cast<T>(CubicWeight(kCubicSlope, std::abs(fraction + 1.0 - tap)));
  }

  T Slope(int tap, T fraction) const {
    if (width() < 4) return width() == 1 ? 0 : tap == 0 ? -1 : 1;
    const double slope = CubicSlope(kCubicSlope, std::abs(fraction + 1.0 - tap));
    return static_cast<T>(tap < 2 ? slope : -slope);
  }

  int width_;  // Taps along each axis.
  bool zeros_, reflects_, corners_, in_pixels_;
  int64_t slope_;
  Shape sizes_;  // In the order of a point's coordinates.
};

// plait.Sample, or with `spreads` its reverse.
template <typename T, bool kBilinear>
std::unique_ptr<Kernel> SamplingKernel(const OpContext& op, bool spreads) {
  const Dims image = spreads ? op.output().shape : op.shape(0);
  const Stencil<T, kBilinear> stencil(op.attrs, SpatialSizes(image));
  const int64_t channels = image.back();
  const int64_t image_size = NumElements(image.subspan(1));
  const int64_t batch = op.shape(1)[0];
  const int64_t points = op.shape(1)[1];
  // The pixels of several points are found before any is read, so that the cache misses overlap.
  const int64_t block = std::max<int64_t>(256 / stencil.size(), 1);
  const int64_t scratch_bytes = block * stencil.size() * int64_t{sizeof(WeightedPixel<T>)};
  return MakeKernel({.scratch_bytes = scratch_bytes}, [=](const KernelArgs& args) {
    auto* found = static_cast<WeightedPixel<T>*>(args.scratch);
    if (spreads) std::fill_n(args.output<T>(), batch * image_size, 0);
    for (int64_t n = 0; n < batch; ++n) {
      for (int64_t first = n * points, end = first + points; first < end; first += block) {
        const int64_t count = std::min(block, end - first);
        for (int64_t i = 0; i < count; ++i) {
          stencil.Find(args.input<T>(1) + (first + i) * stencil.axes(), found + i * stencil.size());
        }
        const T* from = args.input<T>(0) + (spreads ? first * channels : n * image_size);
        T* to = args.output<T>() + (spreads ? n * image_size : first * channels);
        for (int64_t i = 0; i < count; ++i) {
          const absl::Span<const WeightedPixel<T>> own(found + i * stencil.size(), stencil.size());
          spreads ? Spread(own, from + i * channels, to, channels)
                  : Blend(own, from, to + i * channels, channels);
        }
      }
    }
  });
}

auto Sampling(bool spreads) {
  return [spreads](const OpContext& op) {
    if (op.dtype(0) == DType::kFloat64) return SamplingKernel<double, false>(op, spreads);
    return op.attrs.String("mode") == "linear" && op.shape(1)[2] == 2
               ? SamplingKernel<float, true>(op, spreads)
               : SamplingKernel<float, false>(op, spreads);
  };
}

}  // namespace

void RegisterSamplingKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.Sample", Sampling(/*spreads=*/false)});
  kernels.push_back({"plait.SpreadSamples", Sampling(/*spreads=*/true)});
}

}  // namespace plait::reference
