#include "ops/cpu/depthwise.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/cpu/pixel_matrices.h"
#include "ops/cpu/taps.h"

namespace plait::cpu {
namespace {

// An image of one column lies in memory as one of one line does, and the loops run along lines.
Window WindowOverLines(const OpContext& op) {
  Window window = WithAxes(ConvWindow(op), 2);
  if (window[1].input == 1 && IsPointwise({window[1]})) std::swap(window[0], window[1]);
  return window;
}

}  // namespace

bool IsDepthwise(const OpContext& op, int64_t lanes) {
  const int64_t channels = op.shape(0).back(), size = channels / op.attrs.Int("group");
  return channels == op.shape(1)[0] && KernelSizes(op).size() <= 2 &&
         (size == 1 || (size < channels && lanes % size == 0 && !HasChannelsLastWeights(op)));
}

KernelOr CreateDepthwise(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  ASSIGN_OR_RETURN(Depthwise depthwise, Depthwise::Create(op, kernels, traits));
  const int across = depthwise.lines() < 2 * traits.tasks ? traits.tasks : 1;
  return MakeKernel(
      traits, [depthwise = std::move(depthwise), tasks = traits.tasks, across,
               all = op.shape(0).back(), lanes = kernels.simd().lanes](const KernelArgs& args) {
        const auto* weights = depthwise.weights().Get<float>(args);
        RunTasks(args, tasks, [&](int task) {
          const Range lines = Share(depthwise.lines(), task / across, tasks / across);
          const Range channels = Share(all, task % across, across, lanes);
          if (channels.size() == 0) return;
          const Target y = {args.output<float>(), all, 1};
          depthwise.Run(args, weights, depthwise.Input(args, channels.begin), lines, channels,
                        y.from(lines.begin * depthwise.window()[1].output, channels.begin));
        });
      });
}

Depthwise::Depthwise(const OpContext& op, const Simd& simd, PackedInput weights)
    : simd_(&simd),
      window_(WindowOverLines(op)),
      images_(op.shape(0)[0]),
      channels_(op.shape(0).back()),
      group_size_(channels_ / op.attrs.Int("group")),
      planes_(PlanesOfPixels(op)),
      epilogue_(op, planes_),
      weights_(std::move(weights)) {}

absl::StatusOr<Depthwise> Depthwise::Create(const OpContext& op, const Kernels& kernels,
                                            KernelTraits& traits) {
  const int64_t channels = op.shape(1)[0], taps = op.type(1).elements() / channels;
  const auto by_tap = [copy = kernels.simd().copy, channels, taps](const void* from, void* to) {
    copy({static_cast<const float*>(from), 1, taps}, {static_cast<float*>(to), channels, 1}, taps,
         channels);
  };
  ASSIGN_OR_RETURN(PackedInput weights,
                   PackedInput::Create(op, 1, "depthwise" + ToString(op.shape(1)),
                                       op.type(1).bytes(), by_tap, kernels.weights(), traits));
  return Depthwise(op, kernels.simd(), std::move(weights));
}

Range Depthwise::InputLines(Range lines) const {
  const WindowAxis& down = window_[0];
  const auto input = [&](int64_t line, int64_t tap, int64_t further) {
    const int64_t y = PositionOf(down, line % down.output, tap) + further;
    return line / down.output * down.input + std::clamp<int64_t>(y, 0, down.input);
  };
  return {input(lines.begin, 0, 0), input(lines.end - 1, down.kernel - 1, 1)};
}

Depthwise::Ring Depthwise::Input(const KernelArgs& args, int64_t channel) const {
  return {args.input<float>(0) + channel, channels_, 0, images_ * window_[0].input};
}

void Depthwise::Run(const KernelArgs& args, const float* weights, Ring x, Range lines,
                    Range channels, Target y) const {
  const WindowAxis &down = window_[0], &across = window_[1];
  const int64_t line_floats = across.input * x.pixel_stride;
  DepthwiseLine line = {.channels = channels.size(),
                        .group_size = group_size_,
                        .inputs = across.input,
                        .outputs = across.output,
                        .taps = across.kernel,
                        .stride = across.stride,
                        .dilation = across.dilation,
                        .padding = across.pad_begin,
                        .x = x.data,
                        .pixel_stride = x.pixel_stride,
                        .row_step = std::min(down.dilation, down.input) * line_floats,
                        .ring_size = x.lines * line_floats,
                        .weight_stride = channels_,
                        .member_stride = down.kernel * across.kernel * channels_};
  int64_t image = lines.begin / down.output, within = lines.begin % down.output;
  for (int64_t i = 0; i < lines.size(); ++i) {
    const Taps rows = TapsAt(down, within);
    line.tap_rows = rows.size();
    if (line.tap_rows > 0) {
      const int64_t first = image * down.input + PositionOf(down, within, rows.begin);
      line.first_row = (first - x.first_line) % x.lines * line_floats;
      line.weights = weights + rows.begin * across.kernel * channels_ + channels.begin;
    }
    const int64_t plane = planes_.planes() == 1 ? 0 : image;
    const int64_t row = (lines.begin + i) * across.output - plane * planes_.rows();
    line.y = y.from(i * across.output, 0);
    line.finish = epilogue_.FinishAt(args, planes_, plane, row, channels.begin);
    simd_->depthwise(line);
    epilogue_.Complete(*simd_, args, planes_, plane, {row, row + across.output}, channels, line.y);
    if (++within == down.output) std::tie(image, within) = std::pair(image + 1, 0);
  }
}

}  // namespace plait::cpu
