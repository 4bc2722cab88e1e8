// The gradients of convolution and pooling. Each result gathers its own terms, in a fixed order.

#include "ops/window_gradient.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/substitute.h"
#include "ops/gpu/convolution.h"
#include "ops/gpu/families.h"
#include "ops/gpu/matmul.h"
#include "ops/gpu/movement.h"
#include "ops/gpu/patches.h"
#include "ops/gpu/reduction.h"
#include "ops/gpu/taps.h"

namespace plait::gpu {
namespace {

ConvShape ConvOf(const OpContext& op, int64_t channels, int64_t filters,
                 ConvResult result = ConvResult::kOutput) {
  return {.dtype = op.dtype(0),
          .images = op.shape(0)[0],
          .channels = channels,
          .filters = filters,
          .groups = op.attrs.Int("group"),
          .window = GradientWindow(op),
          .result = result};
}

bool ByVendor(Steps& steps, const OpContext& op, const ConvShape& conv) {
  std::optional<Routine> routine = VendorConvolution(steps, conv);
  if (!routine) return false;
  steps.Call(*std::move(routine), {Input(op, 0), Input(op, 1), Output(op)});
  return true;
}

void DepthwiseInputGradient(Steps& steps, const OpContext& op, const ConvShape& conv) {
  Emitter emitter(conv.dtype);
  emitter.Pointer("dy", Input(op, 0));
  emitter.Pointer("w", Input(op, 1));
  emitter.Size("filters", conv.filters);
  emitter.Size("multiplier", conv.filters / conv.groups);
  emitter.Size("taps", conv.taps());
  std::string statements = emitter.Coordinates("i", "at", {1, conv.channels});
  statements += "T sum = 0;\nfor (Index f = at1 * multiplier; f < (at1 + 1) * multiplier; ++f)";
  statements += SumOverWindows(emitter, conv.window, "at0",
                               "LOAD(dy, window * filters + f) * LOAD(w, f * taps + tap)");
  steps.Map(std::move(emitter), Output(op),
            {op.output().elements(), std::move(statements), "sum", "i", /*loops=*/true});
}

// patches[pixels, groups, depth] from dy[pixels, filters] and the weights.
void MultiplyIntoPatches(Steps& steps, const ConvShape& conv, int64_t pixels, Operand dy,
                         Operand weights, Operand patches) {
  const int64_t filters = conv.filters / conv.groups;
  const int64_t depth = conv.depth();
  Multiply(steps, {.batch = {conv.groups},
                   .m = pixels,
                   .n = depth,
                   .k = filters,
                   .a = {dy, {filters, conv.filters, 1}},
                   .b = {weights, {filters * depth, depth, 1}},
                   .y = {patches, {depth, conv.groups * depth, 1}}});
}

void BuildInputGradient(Steps& steps, const OpContext& op) {
  const ConvShape conv =
      ConvOf(op, op.output().shape.back(), op.shape(0).back(), ConvResult::kInputGradient);
  if (ByVendor(steps, op, conv)) return;
  if (conv.is_depthwise()) return DepthwiseInputGradient(steps, op, conv);
  if (IsPointwise(conv.window)) {
    return MultiplyIntoPatches(steps, conv, conv.pixels(), Input(op, 0), Input(op, 1), Output(op));
  }
  const int64_t windows = conv.pixels() / conv.images;
  const int64_t per_image = windows * conv.groups * conv.depth();
  const int64_t band =
      std::clamp<int64_t>(MostPatchElements(steps.limits()) / per_image, 1, conv.images);
  const Operand patches = steps.Scratch(conv.dtype, band * per_image);
  for (int64_t first = 0; first < conv.images; first += band) {
    const int64_t images = std::min(band, conv.images - first);
    MultiplyIntoPatches(steps, conv, images * windows,
                        Input(op, 0).From(first * windows * conv.filters), Input(op, 1), patches);
    SumPatches(steps, conv, patches, images,
               Output(op).From(first * (op.output().elements() / conv.images)));
  }
}

// The sums are made with the filters last, as they are in the images.
void DepthwiseWeightGradient(Steps& steps, const OpContext& op, const ConvShape& conv) {
  const auto statements = [&](Emitter& emitter) {
    emitter.Pointer("x", Input(op, 0));
    emitter.Pointer("dy", Input(op, 1));
    emitter.Size("channels", conv.channels);
    emitter.Divisor("multiplier", conv.filters / conv.groups);
    Shape shape;
    for (const WindowAxis& axis : conv.window) shape.push_back(axis.kernel);
    shape.push_back(conv.filters);
    std::string text = emitter.Coordinates("result", "at", shape);
    text += PlaceWindow(emitter, conv.window, "j");
    text += FindTap(conv.window, "at", 0);
    return text + absl::Substitute(
                      "const T seen = inside ? LOAD(x, tap_pixel * channels + "
                      "QUOTIENT(at$0, multiplier)) : 0;\n"
                      "const T term = seen * LOAD(dy, j * at$0_size + at$0);\n",
                      conv.window.size());
  };
  const int64_t results = op.output().elements();
  const Operand sums = steps.Scratch(conv.dtype, results);
  Sum(steps, {results, conv.pixels(), /*side_by_side=*/true, statements}, sums);
  CopyView(steps, sums, Output(op), {conv.filters, conv.taps()}, {1, conv.filters});
}

// dw[filters, depth] from dy[pixels, filters] and patches[pixels, groups, depth].
void MultiplyIntoWeights(Steps& steps, const ConvShape& conv, int64_t pixels, Operand dy,
                         Operand patches, Operand dw) {
  const int64_t filters = conv.filters / conv.groups;
  const int64_t depth = conv.depth();
  Multiply(steps, {.batch = {conv.groups},
                   .m = filters,
                   .n = depth,
                   .k = pixels,
                   .a = {dy, {filters, 1, conv.filters}},
                   .b = {patches, {depth, conv.groups * depth, 1}},
                   .y = {dw, {filters * depth, depth, 1}}});
}

void BuildWeightGradient(Steps& steps, const OpContext& op) {
  const ConvShape conv =
      ConvOf(op, op.shape(0).back(), op.shape(1).back(), ConvResult::kWeightGradient);
  if (ByVendor(steps, op, conv)) return;
  if (conv.is_depthwise()) return DepthwiseWeightGradient(steps, op, conv);
  const int64_t pixels = conv.pixels();
  if (IsPointwise(conv.window)) {
    return MultiplyIntoWeights(steps, conv, pixels, Input(op, 1), Input(op, 0), Output(op));
  }
  // Each band has a gradient of its own, and they are added at the end.
  const int64_t patch = conv.groups * conv.depth();
  const int64_t band =
      std::min(pixels, std::max(MostPatchElements(steps.limits()) / patch, conv.filters));
  const int64_t bands = DivideUp(pixels, band);
  const int64_t weights = op.output().elements();
  const Operand patches = steps.Scratch(conv.dtype, band * patch);
  const Operand parts = bands > 1 ? steps.Scratch(conv.dtype, bands * weights) : Output(op);
  for (int64_t first = 0; first < pixels; first += band) {
    const int64_t count = std::min(band, pixels - first);
    GatherPatches(steps, conv, Input(op, 0), first, count, patches);
    MultiplyIntoWeights(steps, conv, count, Input(op, 1).From(first * conv.filters), patches,
                        parts.From(first / band * weights));
  }
  if (bands > 1) SumRows(steps, parts, bands, weights, Output(op));
}

// One launch finds the pixel that wins each window, and the next has each pixel claim what it won.
void BuildMaxPoolGradient(Steps& steps, const OpContext& op) {
  const Window window = GradientWindow(op);
  const Shape pixels_by_channels = {1, op.shape(0).back()};
  const Operand winners = steps.Scratch(DType::kInt64, op.type(1).elements());

  Emitter finding(DType::kInt64);
  finding.Pointer("x", Input(op, 0));
  finding.Define("AT(pixel)", "LOAD(x, (Index)pixel * at1_size + at1)");
  std::string statements = finding.Coordinates("i", "at", pixels_by_channels);
  statements += PlaceWindow(finding, window, "at0");
  statements += "T best = -1;\n";
  statements +=
      FoldTaps(window, "best", "best < 0 || ABOVE(AT(tap_pixel), AT(best)) ? tap_pixel : best");
  steps.Map(std::move(finding), winners,
            {op.type(1).elements(), std::move(statements), "best", "i", /*loops=*/true});

  Emitter claiming(op.dtype(0));
  claiming.Pointer("winners", winners);
  claiming.Pointer("dy", Input(op, 1));
  statements = claiming.Coordinates("i", "at", pixels_by_channels) + "T sum = 0;\n";
  statements += SumOverWindows(
      claiming, window, "at0",
      "winners[window * at1_size + at1] == at0 ? LOAD(dy, window * at1_size + at1) : 0");
  steps.Map(std::move(claiming), Output(op),
            {op.output().elements(), std::move(statements), "sum", "i", /*loops=*/true});
}

// These two ops have their patches in one group, whatever the convolution's.
ConvShape UngroupedConvOf(const OpContext& op) {
  ConvShape conv = ConvOf(op, op.shape(0).back(), /*filters=*/1);
  conv.groups = 1;
  return conv;
}

void BuildPatches(Steps& steps, const OpContext& op) {
  const ConvShape conv = UngroupedConvOf(op);
  GatherPatches(steps, conv, Input(op, 0), 0, conv.pixels(), Output(op));
}

void BuildSumPatches(Steps& steps, const OpContext& op) {
  SumPatches(steps, UngroupedConvOf(op), Input(op, 0), op.shape(0)[0], Output(op));
}

// Each axis of a window takes many arguments, even one of size 1.
bool HasFewWindowAxes(const OpContext& op) { return op.attrs.IntList("image").size() <= 3; }

}  // namespace

void AddWindowGradient(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.ConvInputGradient", BuildInputGradient, HasFewWindowAxes});
  table.push_back({"plait.ConvWeightGradient", BuildWeightGradient, HasFewWindowAxes});
  table.push_back({"plait.MaxPoolGradient", BuildMaxPoolGradient, HasFewWindowAxes});
  table.push_back({"plait.Patches", BuildPatches, HasFewWindowAxes});
  table.push_back({"plait.SumPatches", BuildSumPatches, HasFewWindowAxes});
}

}  // namespace plait::gpu
