// Kernels that read channels-last images between their pixels. No other tier has them, so they
// compute in their operands' own type, on all the channels of a pixel at once.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "device/error.h"
#include "ops/channels_last.h"
#include "ops/cubic.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"

namespace plait::reference {
namespace {

// `y += weight * x`, in blocks that the compiler makes vectors of.
template <typename T>
void AddWeighted(T weight, const T* __restrict x, T* __restrict y, int64_t count) {
  constexpr int kBlock = 16 / sizeof(T);
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int j = 0; j < kBlock; ++j) y[i + j] += weight * x[i + j];
  }
  for (; i < count; ++i) y[i] += weight * x[i];
}

template <typename T>
struct WeightedPixel {
  int64_t pixel;  // Negative in the zeros around the image.
  T weight;
};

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

template <typename T>
using Neighbours = std::array<WeightedPixel<T>, 2>;

// One axis of a box, cut into bins.
template <typename T>
struct BoxAxis {
  // Calls `visit` with the two pixels of each sample of `bin` that is within a pixel of the image.
  // Returns whether that is all of them.
  template <typename Visitor>
  bool ForEachSample(int64_t bin, Visitor visit) const {
    const T origin = start + static_cast<T>(bin) * bin_size;
    // A box may be far larger than the image, so the samples beyond it are not even looked at.
    const auto number_at = [&](int64_t position, int margin) {
      const double number = (static_cast<double>(position) - origin) / bin_size * samples + margin;
      return static_cast<int64_t>(std::clamp<double>(number, 0, samples));
    };
    const int64_t end = bin_size > 1 ? number_at(size, 2) : static_cast<int64_t>(samples);
    int64_t inside = 0;
    for (int64_t i = bin_size > 1 ? number_at(-1, -2) : 0; i < end; ++i) {
      const T x = origin + (static_cast<T>(i) + T{0.5}) * bin_size / samples;
      if (x < -1 || x > static_cast<T>(size)) continue;
      const T within = std::clamp<T>(x, 0, static_cast<T>(size - 1));
      const int64_t low = std::min(static_cast<int64_t>(within), size - 1);
      const T fraction = within - static_cast<T>(low);
      visit(Neighbours<T>{{{low, 1 - fraction}, {std::min(low + 1, size - 1), fraction}}});
      ++inside;
    }
    return inside == static_cast<int64_t>(samples);
  }

  // The whole pixels that `bin` touches, from the first to one past the last.
  std::pair<int64_t, int64_t> PixelsOf(int64_t bin) const {
    const auto at = [&](T offset) {
      return static_cast<int64_t>(std::clamp<double>(start + offset, 0, static_cast<double>(size)));
    };
    return {at(std::floor(static_cast<T>(bin) * bin_size)),
            at(std::ceil(static_cast<T>(bin + 1) * bin_size))};
  }

  int64_t size;  // Of the image.
  T start, bin_size;
  T samples;  // In each bin.
};

template <typename T>
class BoxPool {
 public:
  explicit BoxPool(const OpContext& op)
      : image_(op.shape(0)),
        result_(op.output().shape),
        averages_(op.attrs.String("mode") == "avg"),
        whole_pixels_(op.attrs.String("mode") == "pixels"),
        half_pixel_(op.attrs.String("coordinate_transformation_mode") == "half_pixel"),
        ratio_(op.attrs.Int("sampling_ratio")),
        scale_(op.attrs.Float("spatial_scale")) {}

  absl::Status operator()(const KernelArgs& args) const {
    const int64_t channels = image_[3];
    T* y = args.output<T>();
    for (int64_t i = 0; i < result_[0]; ++i) {
      const int64_t n = args.input<int64_t>(2)[i];
      if (n < 0 || n >= image_[0]) {
        return Invalid("box ", i, " is in image ", n, ", but the batch has ", image_[0]);
      }
      const T* image = args.input<T>(0) + n * image_[1] * image_[2] * channels;
      const T* box = args.input<T>(1) + 4 * i;
      const BoxAxis<T> down = Cut(1, box[1], box[3]);
      const BoxAxis<T> across = Cut(2, box[0], box[2]);
      // Past this, a coordinate says nothing about any pixel.
      const auto is_sane = [](T x) { return std::abs(x) < T{1e18}; };
      if (!std::ranges::all_of(std::array{down.start, down.bin_size, across.start, across.bin_size},
                               is_sane)) {
        y = std::fill_n(y, result_[1] * result_[2] * channels, std::numeric_limits<T>::quiet_NaN());
        continue;
      }
      for (int64_t row = 0; row < result_[1]; ++row) {
        for (int64_t column = 0; column < result_[2]; ++column, y += channels) {
          const Bin bin = {image, down, across, row, column, y};
          whole_pixels_ ? MaxOfPixels(bin) : averages_ ? Average(bin) : MaxOfSamples(bin);
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Bin {
    const T* image;
    BoxAxis<T> down, across;
    int64_t row, column;
    T* y;
  };

  BoxAxis<T> Cut(int axis, T from, T to) const {
    const auto place = [&](T x) {
      return whole_pixels_ ? std::round(x * scale_) : x * scale_ - (half_pixel_ ? T{0.5} : T{0});
    };
    T length = place(to) - place(from) + (whole_pixels_ ? 1 : 0);
    if (whole_pixels_ || !half_pixel_) length = std::max<T>(length, 1);
    const T bin_size = length / static_cast<T>(result_[axis]);
    const T samples = ratio_ > 0 ? static_cast<T>(ratio_) : std::max<T>(std::ceil(bin_size), 0);
    return {image_[axis], place(from), bin_size, samples};
  }

  const T* Pixel(const Bin& bin, int64_t row, int64_t column) const {
    return bin.image + (row * image_[2] + column) * image_[3];
  }

  // Calls `visit(weight, pixel)` for the four pixels around each sample that is near the image.
  // Returns whether there are some, and no others.
  template <typename Visitor>
  bool ForEachCorner(const Bin& bin, Visitor visit) const {
    bool all_across = false;
    const bool all_down = bin.down.ForEachSample(bin.row, [&](const Neighbours<T>& rows) {
      all_across = bin.across.ForEachSample(bin.column, [&](const Neighbours<T>& columns) {
        for (const WeightedPixel<T>& row : rows) {
          for (const WeightedPixel<T>& column : columns) {
            visit(row.weight * column.weight, Pixel(bin, row.pixel, column.pixel));
          }
        }
      });
    });
    return all_down && all_across && bin.across.samples > 0;
  }

  void Raise(T weight, const T* x, T* y) const {
    for (int64_t c = 0; c < image_[3]; ++c) y[c] = kMax(y[c], weight * x[c]);
  }

  void Average(const Bin& bin) const {
    const T share = 1 / std::max<T>(bin.down.samples * bin.across.samples, 1);
    std::fill_n(bin.y, image_[3], 0);
    ForEachCorner(bin,
                  [&](T weight, const T* x) { AddWeighted(weight * share, x, bin.y, image_[3]); });
  }

  // ONNX takes the largest of the weighted corners, and not of their sums.
  void MaxOfSamples(const Bin& bin) const {
    std::fill_n(bin.y, image_[3], -std::numeric_limits<T>::infinity());
    if (ForEachCorner(bin, [&](T weight, const T* x) { Raise(weight, x, bin.y); })) return;
    for (int64_t c = 0; c < image_[3]; ++c) bin.y[c] = kMax(bin.y[c], T{0});
  }

  void MaxOfPixels(const Bin& bin) const {
    const auto [top, bottom] = bin.down.PixelsOf(bin.row);
    const auto [left, right] = bin.across.PixelsOf(bin.column);
    const bool empty = bottom <= top || right <= left;
    std::fill_n(bin.y, image_[3], empty ? 0 : -std::numeric_limits<T>::infinity());
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column)
        Raise(1, Pixel(bin, row, column), bin.y);
    }
  }

  Shape image_, result_;
  bool averages_, whole_pixels_, half_pixel_;
  int64_t ratio_;
  T scale_;
};

std::unique_ptr<Kernel> CreatePoolBoxes(const OpContext& op) {
  return op.dtype(0) == DType::kFloat64 ? MakeKernel({}, BoxPool<double>(op))
                                        : MakeKernel({}, BoxPool<float>(op));
}

}  // namespace

void RegisterSamplingKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.Sample", Sampling(/*spreads=*/false)});
  kernels.push_back({"plait.SpreadSamples", Sampling(/*spreads=*/true)});
  kernels.push_back({"plait.PoolBoxes", CreatePoolBoxes});
}

}  // namespace plait::reference
