// Pools the part of an image that lies in each box.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "device/error.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/weighted_pixel.h"

namespace plait::reference {
namespace {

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

void RegisterDetectionKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.PoolBoxes", CreatePoolBoxes});
}

}  // namespace plait::reference
