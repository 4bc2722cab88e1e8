// Ops that read an image at points that are not its pixels. They rest on two primitives, in float32
// or float64:
//
//   plait.Sample(image, points)          [batch, spatial..., channels] at [batch, count, axes],
//                                        giving [batch, count, channels]
//   plait.SpreadSamples(samples, points) its reverse, for an image of the spatial sizes `image`
//
// A point lists the last spatial axis first. Both have GridSample's attributes, and:
//   `in_pixels`  the points count pixels, and do not run from -1 to 1
//   `slope`      if it is not negative, samples are derivatives by that coordinate of the points

#include <cmath>
#include <string>
#include <utility>

#include "ops/axes.h"
#include "ops/channels_last.h"
#include "ops/convolution.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// A cubic sample reads 4 pixels to this power.
constexpr int kMostSampledAxes = 8;

Types InferSample(const OpContext& op) {
  return {{op.dtype(0), {op.shape(1)[0], op.shape(1)[1], op.shape(0).back()}}};
}

Types InferSpreadSamples(const OpContext& op) {
  const Ints& image = op.attrs.IntList("image");
  Shape shape = {op.shape(0)[0], op.shape(0).back()};
  shape.insert(shape.begin() + 1, image.begin(), image.end());
  return {{op.dtype(0), std::move(shape)}};
}

Cost CostOfSampling(const OpContext& op) {
  constexpr double kFlopsPerTap = 20;  // As many as a vector loop would do in the time.
  const double taps =
      std::exp2(op.shape(1)[2]) * static_cast<double>(op.shape(1)[0] * op.shape(1)[1]);
  return CostWithFlops(op, kFlopsPerTap * taps * static_cast<double>(op.shape(0).back()));
}

Values SampleGradient(Backward& g) {
  if (g.op.attrs.Int("slope") >= 0) return {};
  OpBuilder& b = g.b;
  const Dims image = SpatialSizes(g.op.shape(0));
  Values by_coordinate;
  for (int64_t i = 0; i < std::ssize(image); ++i) {
    const Value slopes = b.Op("plait.Sample", g.inputs, g.op.attrs.With({{"slope", i}}));
    by_coordinate.push_back(b.Op("ReduceSum", {b.Op("Mul", {g.dy(), slopes}), b.IntList({2})}));
  }
  return {b.Op("plait.SpreadSamples", {g.dy(), g.x(1)},
               g.op.attrs.With({{"image", Ints(image.begin(), image.end())}})),
          b.Op("Concat", by_coordinate, {{"axis", 2}})};
}

absl::Status CheckSampledImages(const OpContext& op) {
  RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
  if (op.type(0).rank() - 2 > kMostSampledAxes) {
    return Unsupported("there may be ", kMostSampledAxes,
                       " spatial axes at most: ", op.Describe(0));
  }
  if (NumElements(Spatial(op.shape(0))) > 0) return absl::OkStatus();
  return Invalid("there are no pixels to sample: ", op.Describe(0));
}

absl::StatusOr<Types> InferGridSample(const OpContext& op) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "mode", {"nearest", "linear", "cubic"}));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "padding_mode", {"zeros", "border", "reflection"}));
  RETURN_IF_ERROR(CheckSampledImages(op));
  RETURN_IF_ERROR(CheckDType(op, 1, kFloats));
  const Dims x = op.shape(0);
  const Dims grid = op.shape(1);
  if (grid.size() != x.size() || grid[0] != x[0] || grid.back() != std::ssize(x) - 2) {
    return Invalid("expected a grid of the input's rank and batch size, with ", x.size() - 2,
                   " coordinates on its last axis: ", op.Describe(0), ", ", op.Describe(1));
  }
  Shape shape = Permute(grid, ToChannelsFirst(op.type(1).rank()));
  shape[1] = x[1];
  return Types{{op.dtype(0), std::move(shape)}};
}

Values DecomposeGridSample(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  const int rank = op.type(0).rank();
  const bool fits_float32 = IsFloat(op.dtype(0)) && op.dtype(0) != DType::kFloat64;
  const DType wide = fits_float32 ? Widened(op.dtype(1)) : DType::kFloat64;
  const Value image = b.Transpose(b.Cast(call.input(0), wide), ToChannelsLast(rank));
  const Value points = b.Reshape(b.Cast(call.input(1), wide), {op.shape(0)[0], -1, rank - 2});
  const Value samples = b.Reshape(b.Op("plait.Sample", {image, points}, op.attrs),
                                  Permute(op.output().shape, ToChannelsLast(rank)));
  return {b.Cast(b.Transpose(samples, ToChannelsFirst(rank)), op.dtype(0))};
}

// Before opset 20 the modes were named for two axes.
absl::StatusOr<Values> UpgradeGridSample(OpBuilder& b, int /*opset*/, OpCall call) {
  const auto* mode = std::get_if<std::string>(call.attrs.Find("mode"));
  if (mode != nullptr && (*mode == "bilinear" || *mode == "bicubic")) {
    call.attrs = call.attrs.With({{"mode", mode->substr(2)}});
  }
  return b.Emit("GridSample", std::move(call));
}

// `count` numbers from `first` on, in steps of `step`.
struct Ticks {
  int64_t count;
  double first, step;
};

// Every point that has one of each axis' ticks, as f64[points, axes], with the last axis first.
Value Lattice(OpBuilder& b, absl::Span<const Ticks> axes) {
  Shape sizes;
  for (const Ticks& ticks : axes) sizes.push_back(ticks.count);
  Values columns;
  Shape along = {-1};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis, along.push_back(1)) {
    const Value numbers = b.Cast(Iota(b, axis->count), DType::kFloat64);
    const Value ticks = b.With("Add", b.With("Mul", numbers, axis->step), axis->first);
    columns.push_back(
        b.Reshape(b.Op("Expand", {b.Reshape(ticks, along), b.IntList(sizes)}), {-1, 1}));
  }
  return b.Op("Concat", columns, {{"axis", 1}});
}

absl::StatusOr<Types> InferAffineGrid(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  ASSIGN_OR_RETURN(Shape shape, StaticInts(op, 1));
  if (shape.size() != 4 && shape.size() != 5) {
    return Invalid("expected the 4 or 5 sizes of a batch of images, not ", ToString(shape));
  }
  const int64_t axes = std::ssize(shape) - 2;
  RETURN_IF_ERROR(CheckShape(op, 0, {shape[0], axes, axes + 1}));
  shape.erase(shape.begin() + 1);
  shape.push_back(axes);
  return Types{{op.dtype(0), std::move(shape)}};
}

Values DecomposeAffineGrid(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  // The lattice has one more axis, of a single 1, which the translation is multiplied with.
  std::vector<Ticks> axes = {{1, 1, 0}};
  for (int64_t size : SpatialSizes(op.output().shape)) {
    const bool to_corners = op.attrs.Int("align_corners") != 0 && size > 1;
    const double step = 2 / static_cast<double>(to_corners ? size - 1 : size);
    axes.push_back({size, to_corners ? -1 : step / 2 - 1, step});
  }
  const DType wide = Widened(op.dtype(0));
  const Value theta = b.Transpose(b.Cast(call.input(0), wide), {0, 2, 1});
  const Value grid = b.Op("MatMul", {b.Cast(Lattice(b, axes), wide), theta});
  return {b.Cast(b.Reshape(grid, op.output().shape), op.dtype(0))};
}

constexpr int kOffsetInput = 2;
constexpr int kBiasInput = 3;
constexpr int kMaskInput = 4;

absl::StatusOr<Window> DeformedWindow(const OpContext& op) {
  return ResolveWindow(op.attrs.With({{"auto_pad", "NOTSET"}}), Spatial(op.shape(0)),
                       Spatial(op.shape(1)));
}

absl::StatusOr<Types> InferDeformConv(const OpContext& op) {
  RETURN_IF_ERROR(CheckConvOperands(op, kBiasInput));
  RETURN_IF_ERROR(CheckSampledImages(op));
  ASSIGN_OR_RETURN(const Window window, DeformedWindow(op));
  const int64_t groups = op.attrs.Int("offset_group");
  const int64_t taps = NumElements(Spatial(op.shape(1)));
  if (groups < 1 || groups > op.shape(0)[1] || op.shape(0)[1] % groups != 0) {
    return Invalid("offset_group=", groups, " does not divide the channels: ", op.Describe(0));
  }
  if (groups > INT32_MAX / taps) return Unsupported("there are too many taps: ", op.Describe(1));
  RETURN_IF_ERROR(CheckShape(op, kOffsetInput,
                             ResultType(op, groups * taps * std::ssize(window), window).shape));
  if (op.has_input(kMaskInput)) {
    RETURN_IF_ERROR(CheckShape(op, kMaskInput, ResultType(op, groups * taps, window).shape));
  }
  return Types{ResultType(op, op.shape(1)[0], window)};
}

// Where each tap of each window lies before it is moved: f64[windows, taps, axes].
Value RestingPoints(OpBuilder& b, const Window& window) {
  std::vector<Ticks> origins;
  std::vector<Ticks> taps;
  for (const WindowAxis& a : window) {
    origins.push_back({a.output, static_cast<double>(-a.pad_begin), static_cast<double>(a.stride)});
    taps.push_back({a.kernel, 0, static_cast<double>(a.dilation)});
  }
  return b.Op("Add",
              {b.Reshape(Lattice(b, origins), {-1, 1, std::ssize(window)}), Lattice(b, taps)});
}

// What each tap sees, as [batch, offset group, window, tap, channel of that group].
Value DeformedPatches(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const auto widened = [&](int i) { return b.Cast(call.input(i), Widened(op.dtype(0))); };
  const int rank = op.type(0).rank();
  const int64_t axes = rank - 2;
  const int64_t batch = op.shape(0)[0];
  const int64_t groups = op.attrs.Int("offset_group");
  const int64_t taps = NumElements(Spatial(op.shape(1)));
  const int64_t windows = NumElements(Spatial(op.output().shape));

  const Value offsets = b.Reshape(widened(kOffsetInput), {batch * groups, taps, axes, windows});
  const Value last_first = b.Op(
      "Slice", {offsets, b.IntList({-1}), b.IntList({-1 - axes}), b.IntList({2}), b.IntList({-1})});
  const Value resting = b.Cast(RestingPoints(b, *DeformedWindow(op)), Widened(op.dtype(0)));
  const Value points = b.Op("Add", {b.Transpose(last_first, {0, 3, 1, 2}), resting});

  Shape images = op.shape(0);
  images[0] *= groups;
  images[1] /= groups;
  const Value samples = b.Op("plait.Sample",
                             {b.Transpose(b.Reshape(widened(0), images), ToChannelsLast(rank)),
                              b.Reshape(points, {batch * groups, -1, axes})},
                             {{"in_pixels", 1}});
  const Value patches = b.Reshape(samples, {batch, groups, windows, taps, -1});
  if (!op.has_input(kMaskInput)) return patches;
  const Value mask = b.Reshape(widened(kMaskInput), {batch, groups, taps, windows, 1});
  return b.Op("Mul", {patches, b.Transpose(mask, {0, 1, 3, 2, 4})});
}

Values DecomposeDeformConv(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  const auto widened = [&](int i) { return b.Cast(call.input(i), Widened(op.dtype(0))); };
  const int64_t batch = op.shape(0)[0];
  const int64_t groups = op.attrs.Int("group");
  const int64_t filters = op.shape(1)[0] / groups;
  const int64_t channels = op.shape(1)[1];
  const int64_t taps = NumElements(Spatial(op.shape(1)));

  const Value seen = b.Transpose(DeformedPatches(b, op, call), {0, 2, 3, 1, 4});
  const Value patches =
      b.Transpose(b.Reshape(seen, {batch, -1, taps, groups, channels}), {0, 3, 1, 2, 4});
  const Value weights =
      b.Transpose(b.Reshape(widened(1), {groups, filters, channels, taps}), {0, 3, 2, 1});
  Value y = b.Op("MatMul", {b.Reshape(patches, {batch, groups, -1, taps * channels}),
                            b.Reshape(weights, {groups, taps * channels, filters})});
  if (op.has_input(kBiasInput)) {
    y = b.Op("Add", {y, b.Reshape(widened(kBiasInput), {groups, 1, filters})});
  }
  return {b.Cast(b.Reshape(b.Transpose(y, {0, 1, 3, 2}), op.output().shape), op.dtype(0))};
}

absl::StatusOr<Types> InferCenterCropPad(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape sizes, StaticInts(op, 1));
  ASSIGN_OR_RETURN(Shape axes, NormalizeAxes(op.attrs.IntList("axes"), op.type(0).rank()));
  if (axes.empty()) axes = AxisRange(0, op.type(0).rank());
  if (sizes.size() != axes.size()) {
    return Invalid("expected a size for each of ", axes.size(), " axes, not ", ToString(sizes));
  }
  Types types = {op.type(0)};
  for (size_t i = 0; i < axes.size(); ++i) types[0].shape[axes[i]] = sizes[i];
  return types;
}

Values DecomposeCenterCropPad(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int rank = op.type(0).rank();
  Shape pads(2 * static_cast<size_t>(rank));
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t growth = op.output().shape[axis] - op.shape(0)[axis];
    pads[axis] = growth / 2;
    pads[rank + axis] = growth - growth / 2;
  }
  return {b.Op("Pad", {call.input(0), b.IntList(pads)})};
}

}  // namespace

void RegisterSamplingOps(std::vector<OpDef>& ops) {
  const Attributes grid = {{"align_corners", 0}, {"mode", "linear"}, {"padding_mode", "zeros"}};
  const Attributes sample = grid.With({{"in_pixels", 0}, {"slope", -1}});
  ops.push_back({.name = "plait.Sample",
                 .inputs = {2},
                 .attrs = sample,
                 .infer = InferSample,
                 .gradient = SampleGradient,
                 .cost = CostOfSampling});
  ops.push_back({.name = "plait.SpreadSamples",
                 .inputs = {2},
                 .attrs = sample.With({{"image", Ints()}}),
                 .infer = InferSpreadSamples,
                 .cost = CostOfSampling});
  ops.push_back({.name = "GridSample",
                 .inputs = {2},
                 .attrs = grid,
                 .since = 20,
                 .upgrade = UpgradeGridSample,
                 .infer = InferGridSample,
                 .decompose = DecomposeGridSample});
  ops.push_back({.name = "AffineGrid",
                 .inputs = {2},
                 .attrs = {{"align_corners", 0}},
                 .static_inputs = {1},
                 .infer = InferAffineGrid,
                 .decompose = DecomposeAffineGrid});
  ops.push_back(
      {.name = "DeformConv",
       .inputs = {3, 5},
       .attrs = WindowAttributes().Without("auto_pad").With({{"group", 1}, {"offset_group", 1}}),
       .infer = InferDeformConv,
       .decompose = DecomposeDeformConv});
  ops.push_back({.name = "CenterCropPad",
                 .inputs = {2},
                 .attrs = {{"axes", Ints()}},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .infer = InferCenterCropPad,
                 .decompose = DecomposeCenterCropPad});
}

}  // namespace plait
