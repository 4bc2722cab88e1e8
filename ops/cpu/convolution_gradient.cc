// The gradients of a convolution, as products with the matrix of patches. That matrix is gathered,
// or scattered, one panel at a time.

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/cpu/families.h"
#include "ops/cpu/panel.h"
#include "ops/cpu/patches.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

// For each group, dy is [pixels, filters], and the weights are [filters, columns].
struct Convolution {
  Convolution(const OpContext& op, const Simd& simd, const Window& window, const TensorType& x,
              const TensorType& dy, const TensorType& weights)
      : simd(simd),
        groups(op.attrs.Int("group")),
        channels(x.shape.back()),
        images(x.shape[0]),
        image_floats(x.elements() / images),
        pixels(dy.elements() / dy.shape.back()),
        filters(dy.shape.back() / groups),
        columns(weights.elements() / weights.shape[0]),
        panel_columns(PanelColumns(simd, columns)),
        depthwise(groups == channels && filters == 1),
        patches(WithAxes(window, 3), channels, depthwise ? 1 : groups) {}

  Source Dy(const float* dy, int64_t group) const {
    return {dy + group * filters, groups * filters, 1};
  }
  Patches::Block BlockOf(int64_t group, Range rows, Range panel) const {
    return {rows.begin * groups + group, groups, rows.size(), panel};
  }

  // For a depthwise one. Calls `body(image, dy, tap, piece)`, with two offsets and a column of the
  // weights as [taps, channels], for each piece of the pixels in `rows` that lies in the image.
  template <typename Body>
  void ForEachTap(Range rows, Body body) const {
    patches.ForEachPiece({rows.begin, 1, rows.size(), {0, columns * channels}},
                         [&](const Patches::Piece& piece) {
                           if (piece.offset < 0) return;
                           for (int64_t i = 0; i < piece.columns; i += channels) {
                             body(piece.offset + i, (rows.begin + piece.row) * channels,
                                  piece.column + i, piece.rows);
                           }
                         });
  }

  const Simd& simd;
  int64_t groups, channels, images, image_floats, pixels, filters, columns, panel_columns;
  bool depthwise;
  Patches patches;
};

// The windows along `axis` that reach into `pixels`.
Range WindowsOver(const WindowAxis& axis, Range pixels) {
  const int64_t first_end = PositionOf(axis, 0, axis.kernel - 1);
  const int64_t end = std::min(DivideUp(pixels.end + axis.pad_begin, axis.stride), axis.output);
  return {std::min(DivideUp(std::max<int64_t>(pixels.begin - first_end, 0), axis.stride), end),
          end};
}

// Windows overlap, so no two tasks may add to one pixel. Each takes whole images or, if there are
// too few, one band of every image. A window that straddles two bands is then computed for both.
class InputGradient {
 public:
  InputGradient(const OpContext& op, const Simd& simd, KernelTraits& traits) {
    const Window window = GradientWindow(op);
    const WindowAxis& axis = window[0];
    const int64_t images = op.shape(0)[0];
    const int64_t bands = images < traits.tasks ? std::min<int64_t>(traits.tasks, axis.input) : 1;
    const auto scaled = [](Range range, int64_t by) {
      return Range{range.begin * by, range.end * by};
    };
    for (int64_t band = 0; band < bands; ++band) {
      const Range pixels = Share(axis.input, band, bands);
      const Range windows = bands == 1 ? Range{0, axis.output} : WindowsOver(axis, pixels);
      Window part = window;
      part[0].input = pixels.size();
      part[0].output = windows.size();
      part[0].pad_begin = pixels.begin - PositionOf(axis, windows.begin, 0);
      const Convolution c(op, simd, part, op.output(), op.type(0), op.type(1));
      bands_.push_back({c, scaled(windows, c.pixels / images / axis.output),
                        scaled(pixels, c.image_floats / axis.input)});
    }
    const Convolution& c = bands_[0].c;
    tasks_ = static_cast<int>(bands > 1 ? bands : std::min<int64_t>(traits.tasks, images));
    block_depth_ = EvenPiece(c.filters, 512);
    task_floats_ =
        c.depthwise ? c.columns * c.channels : (kBlockRows + block_depth_) * c.panel_columns;
    traits.tasks = tasks_;
    traits.scratch_bytes = tasks_ * task_floats_ * kFloatBytes;
  }

  void operator()(const KernelArgs& args) const {
    const bool banded = bands_.size() > 1;
    RunTasks(args, tasks_, [&](int task) {
      const Band& band = bands_[banded ? task : 0];
      const Convolution& c = band.c;
      const auto* weights = args.input<float>(1);
      float* scratch = TaskScratch(args, task, tasks_, task_floats_);
      if (c.depthwise) {
        c.simd.copy({weights, 1, c.columns}, {scratch, c.channels, 1}, c.columns, c.channels);
      }
      // A few images at a time, so that they are still in the cache once they have been zeroed.
      const int64_t windows = c.pixels / c.images;
      const int64_t together = banded ? 1 : DivideUp(kBlockRows, windows);
      InPieces(Share(c.images, task, banded ? 1 : tasks_), together, [&](Range images) {
        const float* dy =
            c.Dy(args.input<float>(0), 0).at(images.begin * windows + band.windows.begin, 0);
        float* dx = args.output<float>() + images.begin * c.image_floats + band.floats.begin;
        c.simd.Zero({dx, 0, 1}, 1, images.size() * band.floats.size());
        const Range rows = {0, images.size() * band.windows.size()};
        if (rows.size() == 0) return;
        if (c.depthwise) return AddDepthwise(c, dy, scratch, rows, dx);
        InPieces(rows, EvenPiece(rows.size(), kBlockRows), [&](Range block) {
          for (int64_t group = 0; group < c.groups; ++group) {
            AddBlock(c, dy, weights, group, block, scratch, dx);
          }
        });
      });
    });
  }

 private:
  static constexpr int64_t kBlockRows = 128;

  // Part of an image, with patches as if that were the whole.
  struct Band {
    Convolution c;
    Range windows, floats;
  };

  static void AddDepthwise(const Convolution& c, const float* dy, const float* weights, Range rows,
                           float* dx) {
    c.ForEachTap(rows, [&](int64_t in_dx, int64_t in_dy, int64_t tap, int64_t count) {
      c.simd.multiply_add({dy + in_dy, c.channels, 1}, {weights + tap, 0, 1},
                          {dx + in_dx, c.patches.pixel_stride(), 1}, count, c.channels);
    });
  }

  void AddBlock(const Convolution& c, const float* dy, const float* all_weights, int64_t group,
                Range rows, float* scratch, float* dx) const {
    const Simd& simd = c.simd;
    const Source weights = {all_weights + group * c.filters * c.columns, c.columns, 1};
    const Target tile = {scratch, c.panel_columns, 1};
    InPieces({0, c.columns}, c.panel_columns, [&](Range panel) {
      InPieces({0, c.filters}, block_depth_, [&](Range depth) {
        Source b = weights.from(depth.begin, panel.begin);
        if (!ReadsInPlace(simd, b, rows.size(), panel.size())) {
          const Target copy = EmptyPanel(simd, tile.at(kBlockRows, 0), depth.size(), panel.size());
          simd.copy(b, copy, depth.size(), panel.size());
          b = copy;
        }
        simd.multiply_panel({rows.size(), panel.size(), depth.size(),
                             c.Dy(dy, group).from(rows.begin, depth.begin), b, tile,
                             depth.begin > 0, nullptr, b.data});
      });
      c.patches.Scatter(simd, tile, c.BlockOf(group, rows, panel), dx);
    });
  }

  std::vector<Band> bands_;
  int tasks_;
  int64_t block_depth_;
  int64_t task_floats_;
};

// Tasks share out the columns of large weights. For small ones they share out the pixels, and their
// sums are added at the end.
class WeightGradient {
 public:
  WeightGradient(const OpContext& op, const Simd& simd, KernelTraits& traits)
      : c_(op, simd, GradientWindow(op), op.type(0), op.type(1), op.output()),
        tasks_(static_cast<int>(std::min<int64_t>(traits.tasks, c_.pixels))),
        floats_(op.output().elements()),
        by_pixels_(c_.depthwise || floats_ <= kCacheFloats),
        block_depth_(simd.PaddedWidth(std::clamp<int64_t>(kCacheFloats / c_.filters, 32, 256))),
        sums_at_(c_.depthwise ? 0 : block_depth_ * (c_.filters + c_.panel_columns)),
        task_floats_(simd.PaddedWidth(sums_at_ + (by_pixels_ ? floats_ : 0))) {
    traits.tasks = tasks_;
    traits.scratch_bytes = tasks_ * task_floats_ * kFloatBytes;
  }

  void operator()(const KernelArgs& args) const {
    const auto scratch = [&](int task) {
      return static_cast<float*>(args.scratch) + task * task_floats_;
    };
    RunTasks(args, tasks_, [&](int task) {
      const Range pixels = by_pixels_ ? Share(c_.pixels, task, tasks_) : Range{0, c_.pixels};
      float* sums = by_pixels_ ? scratch(task) + sums_at_ : args.output<float>();
      if (c_.depthwise) return SumDepthwise(args, pixels, sums);
      const Range columns =
          by_pixels_ ? Range{0, c_.columns} : Share(c_.columns, task, tasks_, c_.panel_columns);
      for (int64_t group = 0; group < c_.groups; ++group) {
        Sum(args, group, pixels, columns, TaskScratch(args, task, tasks_, task_floats_),
            sums + group * c_.filters * c_.columns);
      }
    });
    if (!by_pixels_) return;
    float* total = scratch(0) + sums_at_;
    c_.simd.add({total + task_floats_, task_floats_, 1}, {total, 0, 1}, tasks_ - 1, floats_);
    c_.simd.copy(c_.depthwise ? Source{total, 1, c_.channels} : Source{total, c_.columns, 1},
                 {args.output<float>(), c_.columns, 1}, floats_ / c_.columns, c_.columns);
  }

 private:
  static constexpr int64_t kCacheFloats = 64 << 10;

  void SumDepthwise(const KernelArgs& args, Range pixels, float* sums) const {
    c_.simd.Zero({sums, 0, 1}, 1, floats_);
    c_.ForEachTap(pixels, [&](int64_t image, int64_t dy, int64_t tap, int64_t count) {
      c_.simd.multiply_add({args.input<float>(0) + image, c_.patches.pixel_stride(), 1},
                           {args.input<float>(1) + dy, c_.channels, 1}, {sums + tap, 0, 1}, count,
                           c_.channels);
    });
  }

  void Sum(const KernelArgs& args, int64_t group, Range pixels, Range columns, float* scratch,
           float* sums) const {
    const Simd& simd = c_.simd;
    const Source dy = c_.Dy(args.input<float>(1), group);
    const Target a = {scratch, block_depth_, 1};
    InPieces(pixels, EvenPiece(pixels.size(), block_depth_), [&](Range depth) {
      simd.copy({dy.at(depth.begin, 0), 1, dy.row_stride}, a, c_.filters, depth.size());
      InPieces(columns, c_.panel_columns, [&](Range panel) {
        const Target b = EmptyPanel(simd, a.at(c_.filters, 0), depth.size(), panel.size());
        c_.patches.Gather(simd, args.input<float>(0), c_.BlockOf(group, depth, panel), b);
        simd.multiply_panel({c_.filters,
                             panel.size(),
                             depth.size(),
                             a,
                             b,
                             {sums + panel.begin, c_.columns, 1},
                             depth.begin > pixels.begin,
                             nullptr,
                             b.data});
      });
    });
  }

  Convolution c_;
  int tasks_;
  int64_t floats_;
  bool by_pixels_;
  int64_t block_depth_;
  // Each task's scratch holds a block of dy, transposed; a panel; and perhaps its sums.
  int64_t sums_at_;
  int64_t task_floats_;
};

template <typename Gradient>
KernelOr CreateConvGradient(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  Gradient gradient(op, kernels.simd(), traits);
  return MakeKernel(traits, std::move(gradient));
}

// One with no window is a plain matrix product.
bool AcceptsConvGradient(const OpContext& op) {
  const Window window = GradientWindow(op);
  return IsFloat32(op) && op.type(1).elements() > 0 && window.size() <= 3 &&
         (!IsPointwise(window) || op.attrs.Int("group") > 1);
}

}  // namespace

void AddConvolutionGradients(std::vector<TunedKernel>& table) {
  table.push_back(
      {"plait.ConvInputGradient", CreateConvGradient<InputGradient>, AcceptsConvGradient});
  table.push_back(
      {"plait.ConvWeightGradient", CreateConvGradient<WeightGradient>, AcceptsConvGradient});
}

}  // namespace plait::cpu
