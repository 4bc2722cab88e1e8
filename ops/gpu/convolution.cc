// Convolution over channels-last images.

#include "ops/gpu/convolution.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/channels_last.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"
#include "ops/gpu/matmul.h"
#include "ops/gpu/movement.h"
#include "ops/gpu/patches.h"
#include "ops/gpu/taps.h"

namespace plait::gpu {
namespace {

// The order of the weights' axes, as a permutation that gives ONNX's.
Shape OnnxOrder(const OpContext& op) {
  const int rank = op.type(1).rank();
  return op.attrs.Int("weights_last") != 0 ? ToChannelsFirst(rank) : AxisRange(0, rank);
}

// The weights, dense with ONNX's axes in `order`. Constant ones are rearranged only once.
Operand ArrangedWeights(Steps& steps, const OpContext& op, Dims order) {
  const Shape permutation = Permute(OnnxOrder(op), order);
  const Shape shape = Permute(op.shape(1), permutation);
  const Strides strides = Permute(RowMajorStrides(op.shape(1)), permutation);
  if (IsOneRun(shape, strides)) return Input(op, 1);
  if (op.constant(1) != nullptr) return steps.Weights(*op.constant(1), permutation);
  const Operand arranged = steps.Scratch(op.dtype(1), NumElements(shape));
  CopyView(steps, Input(op, 1), arranged, shape, strides);
  return arranged;
}

Operand ChannelsLastWeights(Steps& steps, const OpContext& op) {
  return ArrangedWeights(steps, op, ToChannelsLast(op.type(1).rank()));
}

// y[pixels, filters] from patches[pixels, groups, depth] and weights[filters, depth].
void MultiplyPatches(Steps& steps, const ConvShape& conv, int64_t pixels, int64_t depth,
                     Operand patches, Operand weights, Operand y, const OpContext* whole) {
  const int64_t filters = conv.filters / conv.groups;
  Multiply(steps,
           {.batch = {conv.groups},
            .m = pixels,
            .n = filters,
            .k = depth,
            .a = {patches, {depth, conv.groups * depth, 1}},
            .b = {weights, {filters * depth, 1, depth}},
            .y = {y, {filters, conv.filters, 1}}},
           whole);
}

// Each filter reads one channel, so there is no product worth the name. The filters are the last
// axis of the weights, as they are of the output.
void ConvolveDepthwise(Steps& steps, const OpContext& op, const ConvShape& conv) {
  Shape filters_last = AxisRange(1, op.type(1).rank());
  filters_last.push_back(0);
  Emitter emitter(conv.dtype);
  emitter.Pointer("x", Input(op, 0));
  emitter.Pointer("w", ArrangedWeights(steps, op, filters_last));
  emitter.Size("channels", conv.channels);
  emitter.Divisor("multiplier", conv.filters / conv.groups);
  std::string tap = "0";
  for (size_t n = 0; n < conv.window.size(); ++n) {
    tap = absl::Substitute("($1) * kernel$0 + tap$0", n, tap);
  }
  const EpilogueText epilogue = WriteEpilogue(emitter, op);
  std::string statements = epilogue.loads + emitter.Coordinates("i", "at", {1, conv.filters});
  statements += PlaceWindow(emitter, conv.window, "at0");
  statements += "const Index channel = QUOTIENT(at1, multiplier);\nT r0 = 0;\n";
  statements += FoldTaps(conv.window, "r0",
                         absl::Substitute("fma(LOAD(x, tap_pixel * channels + channel), "
                                          "LOAD(w, ($0) * at1_size + at1), r0)",
                                          tap));
  steps.Map(std::move(emitter), Output(op),
            {.count = op.output().elements(),
             .statements = statements + epilogue.statements,
             .value = epilogue.value,
             .loops = true});
}

// Whether the emitted kernels beat the vendor's, which are tuned for large batches: on little work
// they leave most of a GPU idle, and in float32 they transpose every operand on the way.
bool IsTooSmallForVendor(const GpuLimits& limits, const ConvShape& conv) {
  if (limits.is_processor) return false;
  if (conv.is_depthwise()) return conv.pixels() * conv.filters <= 1 << 21;
  return conv.pixels() * conv.groups * conv.depth() <=
         (conv.dtype == DType::kFloat32 ? 1 << 22 : 1 << 20);
}

void Convolve(Steps& steps, const OpContext& op, const ConvShape& conv) {
  if (std::optional<Routine> routine = VendorConvolution(steps, conv)) {
    steps.Call(*std::move(routine), {Input(op, 0), ChannelsLastWeights(steps, op), Output(op)});
    return ApplyEpilogue(steps, op);
  }
  if (conv.is_depthwise()) return ConvolveDepthwise(steps, op, conv);
  const int64_t pixels = conv.pixels();
  const int64_t depth = conv.depth();
  if (IsPointwise(conv.window)) {
    return MultiplyPatches(steps, conv, pixels, depth, Input(op, 0), Input(op, 1), Output(op), &op);
  }

  const int64_t patch = conv.groups * depth;
  const Operand weights = ChannelsLastWeights(steps, op);
  const int64_t band = std::clamp<int64_t>(MostPatchElements(steps.limits()) / patch, 1, pixels);
  const Operand patches = steps.Scratch(conv.dtype, band * patch);
  for (int64_t first = 0; first < pixels; first += band) {
    const int64_t count = std::min(band, pixels - first);
    GatherPatches(steps, conv, Input(op, 0), first, count, patches);
    MultiplyPatches(steps, conv, count, depth, patches, weights,
                    Output(op).From(first * conv.filters), band == pixels ? &op : nullptr);
  }
  if (band < pixels) ApplyEpilogue(steps, op);
}

void BuildConv(Steps& steps, const OpContext& op) {
  const Dims x = op.shape(0);
  const Shape w = Permute(op.shape(1), OnnxOrder(op));
  Convolve(steps, op,
           {.dtype = op.dtype(0),
            .images = x[0],
            .channels = x.back(),
            .filters = w[0],
            .groups = op.attrs.Int("group"),
            .window = *ResolveWindow(op.attrs, SpatialSizes(x), Dims(w).subspan(2))});
}

}  // namespace

std::optional<Routine> VendorConvolution(Steps& steps, ConvShape conv) {
  if (conv.window.size() > 3 || conv.dtype == DType::kFloat64) return std::nullopt;
  if (IsPointwise(conv.window) && !conv.is_depthwise()) return std::nullopt;
  if (IsTooSmallForVendor(steps.limits(), conv)) return std::nullopt;
  if (conv.window.size() == 1) conv.window.insert(conv.window.begin(), {1, 1, 1, 1, 1, 0, 0});
  return steps.Accept(steps.vendor().Convolution(conv));
}

void AddConvolution(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.Conv", BuildConv});
}

}  // namespace plait::gpu
