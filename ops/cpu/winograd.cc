#include "ops/cpu/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/epilogue.h"
#include "ops/cpu/panel.h"
#include "ops/cpu/simd_winograd.h"
#include "ops/op_def.h"

namespace plait::cpu {
namespace {

// A block's points, before and after the products, stay in a core's second cache.
constexpr int64_t kBlockPointFloats = 96 << 10;
// Each block reads all the weights, which fewer tiles would not repay.
constexpr int64_t kFewestBlockTiles = 30, kMostBlockTiles = 48;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kPointGap = 16;

// The sizes of a convolution in tiles, and estimates of its cost in cycles of a core that does 32
// multiplications in each.
struct Tiling {
  Tiling(const OpContext& op, const Window& window, int size)
      : size(size),
        points(int64_t{size + 2} * (size + 2)),
        down(DivideUp(window[0].output, size)),
        across(DivideUp(window[1].output, size)),
        tiles(op.shape(0)[0] * down * across),
        channels(op.shape(0).back()),
        filters(op.output().shape.back()) {}

  // For one core to make so many tiles of so many filters. With few tiles, it waits for weights.
  double Cycles(int64_t some_tiles, int64_t some_filters) const {
    const auto weights = static_cast<double>(points * channels * some_filters);
    const auto transformed = static_cast<double>(points * some_tiles * (channels + some_filters));
    return std::max(weights * static_cast<double>(some_tiles) / 32, weights * 0.75) + weights / 8 +
           transformed / 6;
  }

  int size;
  int64_t points, down, across, tiles, channels, filters;
};

// For each panel of filters, for each point, a matrix with a row for each channel.
struct WinogradWeights {
  int64_t floats() const {
    return tiling.points * tiling.channels * simd->PaddedWidth(tiling.filters);
  }

  void Pack(const float* weights, float* packed) const {
    constexpr int64_t kTaps = 9;
    const int64_t channels = tiling.channels;
    std::vector<float> taps(channels * kTaps * panel_columns);
    for (int64_t first = 0; first < tiling.filters; first += panel_columns) {
      const int64_t count = std::min(panel_columns, tiling.filters - first);
      const Target panel = EmptyPanel(*simd, taps.data(), channels * kTaps, count);
      simd->copy({weights + first * channels * kTaps, 1, channels * kTaps}, panel, channels * kTaps,
                 count);
      const int64_t width = panel.row_stride;
      for (int64_t c = 0; c < channels; ++c) {
        transforms.filter(panel.at(c * kTaps, 0), width, packed + c * width, channels * width,
                          width);
      }
      packed += tiling.points * channels * width;
    }
  }

  const Simd* simd;
  WinogradTransforms transforms;
  Tiling tiling;
  int64_t panel_columns;
};

class Winograd {
 public:
  Winograd(const OpContext& op, const Window& window, const WinogradWeights& weights, Buffer packed,
           const Planes& planes, int tasks)
      : simd_(*weights.simd),
        transforms_(weights.transforms),
        tiling_(weights.tiling),
        window_(window),
        panel_columns_(weights.panel_columns),
        packed_(std::move(packed)),
        planes_(planes),
        epilogue_(op, planes),
        zeros_(tiling_.channels),
        tasks_(tasks),
        filter_parts_(FilterParts()),
        depth_(simd_.PaddedWidth(tiling_.channels)) {
    const int64_t fitting = kBlockPointFloats / (tiling_.points * (depth_ + panel_columns_));
    block_tiles_ = EvenPiece(DivideUp(tiling_.tiles, tasks / filter_parts_),
                             std::clamp(fitting, kFewestBlockTiles, kMostBlockTiles));
    input_stride_ = block_tiles_ * depth_ + kPointGap;
    output_stride_ = block_tiles_ * panel_columns_ + kPointGap;
  }

  int64_t scratch_bytes() const { return tasks_ * task_floats() * int64_t{sizeof(float)}; }

  // Returns whether all results were of moderate size.
  bool Run(const KernelArgs& args) const {
    std::atomic<bool> moderate = true;
    RunTasks(args, tasks_, [&](int task) {
      const Range filters =
          Share(tiling_.filters, task % filter_parts_, filter_parts_, panel_columns_);
      const Range tiles = Share(tiling_.tiles, task / filter_parts_, tasks_ / filter_parts_);
      float* scratch = TaskScratch(args, task, tasks_, task_floats());
      for (int64_t first = tiles.begin; first < tiles.end; first += block_tiles_) {
        const Range block = {first, std::min(first + block_tiles_, tiles.end)};
        if (!RunBlock(args, block, filters, scratch)) moderate = false;
      }
    });
    return moderate;
  }

 private:
  // Where a tile's first output is.
  struct Corner {
    int64_t image, y, x;
  };

  int64_t task_floats() const {
    return PaddedToLines(tiling_.points * (input_stride_ + output_stride_));
  }

  // Into how many parts to cut the filters, with the tiles cut to make up the tasks.
  int FilterParts() const {
    return CheapestDivisor(tasks_, [&](int parts) {
      const int64_t panels = DivideUp(DivideUp(tiling_.filters, panel_columns_), parts);
      return tiling_.Cycles(DivideUp(tiling_.tiles, tasks_ / parts),
                            std::min(panels * panel_columns_, tiling_.filters));
    });
  }

  Corner CornerOf(int64_t tile) const {
    const int64_t line = tile / tiling_.across;
    return {line / tiling_.down, line % tiling_.down * tiling_.size,
            tile % tiling_.across * tiling_.size};
  }

  bool RunBlock(const KernelArgs& args, Range tiles, Range filters, float* inputs) const {
    float* outputs = inputs + tiling_.points * input_stride_;
    for (int64_t i = 0; i < tiles.size(); ++i) {
      TransformInput(args.input<float>(0), CornerOf(tiles.begin + i), inputs + i * depth_);
    }
    bool moderate = true;
    const int64_t channels = tiling_.channels;
    const float* weights =
        static_cast<const float*>(packed_.handle) + filters.begin * tiling_.points * channels;
    for (int64_t first = filters.begin; first < filters.end; first += panel_columns_) {
      const Range panel = {first, std::min(first + panel_columns_, filters.end)};
      const int64_t width = simd_.PaddedWidth(panel.size());
      for (int64_t point = 0; point < tiling_.points; ++point, weights += channels * width) {
        simd_.multiply_panel({tiles.size(),
                              width,
                              channels,
                              {inputs + point * input_stride_, depth_, 1},
                              {weights, width, 1},
                              {outputs + point * output_stride_, width, 1},
                              /*accumulate=*/false,
                              nullptr,
                              weights + channels * width});
      }
      for (int64_t i = 0; i < tiles.size(); ++i) {
        moderate &= TransformOutput(args, outputs + i * width, CornerOf(tiles.begin + i), panel);
      }
    }
    return moderate;
  }

  void TransformInput(const float* images, Corner corner, float* points) const {
    const WindowAxis &down = window_[0], &across = window_[1];
    const int64_t top = corner.y - down.pad_begin, left = corner.x - across.pad_begin;
    std::array<const float*, WinogradTransforms::kMostPoints> pixels;
    auto* pixel = pixels.begin();
    for (int64_t y = top; y < top + tiling_.size + 2; ++y) {
      const bool line_inside = 0 <= y && y < down.input;
      const int64_t line = (corner.image * down.input + y) * across.input;
      for (int64_t x = left; x < left + tiling_.size + 2; ++x) {
        const bool inside = line_inside && 0 <= x && x < across.input;
        *pixel++ = inside ? images + (line + x) * tiling_.channels : zeros_.data();
      }
    }
    transforms_.input(pixels.data(), points, input_stride_, tiling_.channels);
  }

  bool TransformOutput(const KernelArgs& args, const float* points, Corner corner,
                       Range panel) const {
    const int64_t height = std::min<int64_t>(tiling_.size, window_[0].output - corner.y);
    const int64_t width = std::min<int64_t>(tiling_.size, window_[1].output - corner.x);
    const int64_t pixel =
        (corner.image * window_[0].output + corner.y) * window_[1].output + corner.x;
    const int64_t plane = planes_.planes() == 1 ? 0 : pixel / planes_.rows();
    const auto row = [&](int64_t i) {
      return pixel - plane * planes_.rows() + i * window_[1].output;
    };
    const Target y = planes_.Of(planes_.operands() - 1, args.output<float>(), plane);
    std::array<WinogradTransforms::Line, 4> lines = {};
    for (int64_t i = 0; i < height; ++i) {
      lines[i] = {y.from(row(i), panel.begin),
                  epilogue_.FinishAt(args, planes_, plane, row(i), panel.begin)};
    }
    const bool moderate =
        transforms_.output(points, output_stride_, lines.data(), width, panel.size());
    for (int64_t i = 0; i < height; ++i) {
      epilogue_.Complete(simd_, args, planes_, plane, {row(i), row(i) + width}, panel,
                         y.from(row(i), panel.begin));
    }
    return moderate;
  }

  const Simd& simd_;
  WinogradTransforms transforms_;
  Tiling tiling_;
  Window window_;
  int64_t panel_columns_;
  Buffer packed_;
  Planes planes_;
  Epilogue epilogue_;
  std::vector<float> zeros_;  // A pixel of the padding.
  int tasks_;
  int filter_parts_;
  // A task's scratch has a matrix of inputs for each point, with a row of `depth_` for each tile of
  // a block, and then one of outputs for each point.
  int64_t depth_;
  int64_t block_tiles_ = 0;
  int64_t input_stride_ = 0;
  int64_t output_stride_ = 0;
};

}  // namespace

int WinogradTileSize(const OpContext& op, const Window& window) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // Fewer leave the vectors part empty. With more, a block's points outgrow the cache.
  constexpr int64_t kFewestChannels = 8, kMostChannels = 1024;
  const int64_t channels = op.shape(0).back();
  if (window.size() != 2 || !std::ranges::all_of(window, fits) || op.attrs.Int("group") != 1 ||
      op.attrs.Int("weights_last") != 0 || !WeightCache::Keeps(*op.inputs[1]) ||
      std::min(channels, op.output().shape.back()) < kFewestChannels || channels > kMostChannels) {
    return 0;
  }
  // Whole weights count, as over a mask, and a count must be exact.
  const auto is_whole = [](float weight) { return weight == std::trunc(weight); };
  if (op.constant(1) && std::ranges::all_of(op.constant(1)->span<const float>(), is_whole))
    return 0;
  // Each step up in size costs memory and some accuracy, so it must be clearly quicker.
  constexpr double kClearly = 0.87;
  double least = static_cast<double>(op.output().elements() * channels) * 9 / 32;
  int best = 0;
  for (int size : {2, 4}) {
    const Tiling tiling(op, window, size);
    const double cycles = tiling.Cycles(tiling.tiles, tiling.filters);
    if (cycles < kClearly * least) std::tie(least, best) = std::pair(cycles, size);
  }
  return best;
}

KernelOr CreateWinograd(const OpContext& op, const Window& window, int tile_size,
                        const Kernels& kernels, const Planes& planes,
                        std::unique_ptr<Kernel> direct) {
  const Tiling tiling(op, window, tile_size);
  const WinogradWeights weights = {&kernels.simd(),
                                   WinogradTransforms::Select(kernels.portable(), tile_size),
                                   tiling, PanelColumns(kernels.simd(), tiling.filters)};
  const auto pack = [weights](const void* from, void* to) {
    weights.Pack(static_cast<const float*>(from), static_cast<float*>(to));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(WeightCache::Packed packed,
                   kernels.weights().Get(*op.inputs[1],
                                         absl::StrCat("winograd", tile_size, ToString(op.shape(1))),
                                         weights.floats() * SizeOf(DType::kFloat32), pack));
  KernelTraits traits = kernels.TraitsFor(op);
  Winograd winograd(op, window, weights, std::move(packed.buffer), planes, traits.tasks);
  traits.library = "winograd";
  traits.refresh = packed.refresh;
  traits.scratch_bytes = std::max(winograd.scratch_bytes(), direct->traits().scratch_bytes);
  return MakeKernel(
      traits, [winograd = std::move(winograd), direct = std::move(direct)](const KernelArgs& args) {
        return winograd.Run(args) ? absl::OkStatus() : direct->Run(args);
      });
}

}  // namespace plait::cpu
