#include "ops/cpu/pixel_matrices.h"

#include <algorithm>
#include <utility>

#include "ops/cpu/taps.h"

namespace plait::cpu {
namespace {

// The output and the epilogue's inputs as [image, group, pixel, filter], with strides of 0 for the
// image and the weights.
GemmProblem OverPixels(const OpContext& op, int64_t groups) {
  const Shape& output = op.output().shape;
  const int64_t filters = output.back() / groups;
  GemmProblem problem = {.shape = {output[0], groups, NumElements(SpatialSizes(output)), filters},
                         .strides = {Strides(4, 0), Strides(4, 0)}};
  for (int i = 2; i <= op.num_inputs(); ++i) {
    const Strides strides = StridesOver(output, i < op.num_inputs() ? op.shape(i) : output);
    const bool per_pixel = std::ranges::max(SpatialSizes(strides)) > 0;
    const int64_t pixel_stride = !per_pixel ? 0 : strides.back() == 0 ? 1 : output.back();
    problem.strides.push_back({strides[0], strides.back() * filters, pixel_stride, strides.back()});
  }
  return problem;
}

}  // namespace

Dims KernelSizes(const OpContext& op) {
  return HasChannelsLastWeights(op) ? SpatialSizes(op.shape(1)) : Dims(op.shape(1)).subspan(2);
}

Window ConvWindow(const OpContext& op) { return WindowOf(op, KernelSizes(op)); }

Planes PlanesOfPixels(const OpContext& op) {
  GemmProblem problem = OverPixels(op, 1);
  return {std::move(problem.shape), std::move(problem.strides)};
}

GemmProblem AsProduct(const OpContext& op) {
  const int64_t channels = op.shape(0).back();
  const int64_t groups = op.attrs.Int("group");

  GemmProblem problem = OverPixels(op, groups);
  const int64_t pixels = problem.shape[2];
  const int64_t taps = NumElements(KernelSizes(op));
  const int64_t filter_floats = taps * channels / groups;
  problem.strides[1] = {0, problem.shape[3] * filter_floats, 0, filter_floats};
  const bool in_order = HasChannelsLastWeights(op);
  problem.segments = in_order ? 1 : taps;
  problem.segment_depth = filter_floats / problem.segments;
  problem.b_segment_stride = 1;
  problem.b_depth_stride = problem.segments;

  const Window window = WithAxes(ConvWindow(op), 3);
  if (IsPointwise(window)) {
    problem.strides[0] = {pixels * channels, channels / groups, channels, 0};
  } else {
    problem.strides[0] = {pixels * groups, 1, groups, 0};
    problem.patches.emplace(window, channels, groups);
  }
  return problem;
}

}  // namespace plait::cpu
