// Ops that change an image's resolution. Resize is a weighted Gather along one axis after another.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "ops/axes.h"
#include "ops/channels_last.h"
#include "ops/cubic.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

constexpr int kRoi = 1;
constexpr int kScales = 2;
constexpr int kSizes = 3;
// Tables as long as an axis are made when the plan is.
constexpr int64_t kLongestResizedAxis = 1 << 24;

struct ResizedAxis {
  int64_t axis, input, output;
  double scale;
  double roi_begin = 0, roi_end = 1;
};

// An input that is empty counts as left out.
std::vector<double> Listed(const OpContext& op, int i) {
  return op.has_input(i) ? op.constant(i)->ToDoubles() : std::vector<double>();
}

absl::Status CheckResizeModes(const OpContext& op) {
  const Attributes& attrs = op.attrs;
  RETURN_IF_ERROR(CheckChoice(attrs, "mode", {"nearest", "linear", "cubic"}));
  RETURN_IF_ERROR(CheckChoice(attrs, "nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  RETURN_IF_ERROR(
      CheckChoice(attrs, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  RETURN_IF_ERROR(
      CheckChoice(attrs, "coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  return CheckDType(op, 0, attrs.String("mode") == "nearest" ? kAnyDType : kNumbers);
}

absl::StatusOr<std::vector<ResizedAxis>> ResolveResize(const OpContext& op) {
  RETURN_IF_ERROR(CheckResizeModes(op));
  ASSIGN_OR_RETURN(Shape axes, NormalizeAxes(op.attrs.IntList("axes"), op.type(0).rank()));
  if (axes.empty()) axes = AxisRange(0, op.type(0).rank());
  const std::vector<double> roi = Listed(op, kRoi);
  const std::vector<double> sizes = Listed(op, kSizes);
  std::vector<double> scales = Listed(op, kScales);
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty())) {
    return Invalid("expected either scales or sizes, one for each of ", axes.size(), " axes");
  }
  const std::string& transform = op.attrs.String("coordinate_transformation_mode");
  const bool crops = transform == "tf_crop_and_resize";
  if (crops && roi.size() != 2 * axes.size())
    return Invalid("expected a roi of ", 2 * axes.size(), " numbers");

  for (size_t i = 0; i < sizes.size(); ++i) scales.push_back(sizes[i] / op.shape(0)[axes[i]]);
  const std::string& policy = op.attrs.String("keep_aspect_ratio_policy");
  if (!sizes.empty() && policy != "stretch") {
    std::ranges::fill(scales,
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  }
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t input = op.shape(0)[axes[i]];
    if (!crops && (scales[i] == 1 || (input == 0 && (sizes.empty() || sizes[i] == 0)))) continue;
    // The product is a float32, so that a scale of 0.7 takes 10 to 7.
    const double exact = sizes.empty() ? static_cast<float>(scales[i] * input) : scales[i] * input;
    const double output = sizes.empty() ? std::floor(exact) : std::round(exact);
    if (!(scales[i] > 0 && output <= kLongestResizedAxis) || input == 0 ||
        input > kLongestResizedAxis) {
      return Invalid("cannot scale axis ", axes[i], " by ", scales[i], ": ", op.Describe(0));
    }
    if (sizes.empty() && output != exact && (crops || transform == "align_corners")) {
      return Unsupported("ONNX's text and its tests disagree on ", transform,
                         " with a scale that gives no whole size: give sizes");
    }
    resized.push_back({axes[i], input, static_cast<int64_t>(output), scales[i]});
    if (!crops) continue;
    resized.back().roi_begin = roi[i];
    resized.back().roi_end = roi[axes.size() + i];
    if (!std::isfinite(roi[i] + roi[axes.size() + i])) return Invalid("the roi is not finite");
  }
  // Axes that shrink go first. Of equals, the inner one, whose pieces are the smaller, goes when
  // there are fewer of them.
  std::ranges::sort(resized, {}, [](const ResizedAxis& a) {
    return std::pair(a.scale, a.scale > 1 ? -a.axis : a.axis);
  });
  return resized;
}

absl::StatusOr<Types> InferResize(const OpContext& op) {
  ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResolveResize(op));
  Types types = {op.type(0)};
  for (const ResizedAxis& axis : axes) types[0].shape[axis.axis] = axis.output;
  return types;
}

// Where output position `x` lies in the input.
double SourceOf(std::string_view transform, const ResizedAxis& a, double x) {
  if (transform == "asymmetric") return x / a.scale;
  if (transform == "tf_half_pixel_for_nn") return (x + 0.5) / a.scale;
  if (transform == "align_corners") return a.output == 1 ? 0 : x * (a.input - 1) / (a.output - 1);
  if (transform == "tf_crop_and_resize") {
    return std::lerp(a.roi_begin, a.roi_end, a.output == 1 ? 0.5 : x / (a.output - 1)) *
           (a.input - 1);
  }
  if (transform == "pytorch_half_pixel" && a.output == 1) return 0;
  const double margin =
      transform == "half_pixel_symmetric" ? (a.input - a.output / a.scale) / 2 : 0;
  return margin + (x + 0.5) / a.scale - 0.5;
}

double Nearest(std::string_view rounding, double x) {
  if (rounding == "floor") return std::floor(x);
  if (rounding == "ceil") return std::ceil(x);
  return rounding == "round_prefer_floor" ? std::ceil(x - 0.5) : std::floor(x + 0.5);
}

// For each output position, some inputs and their weights.
struct Filter {
  static absl::StatusOr<Filter> Of(const Attributes& attrs, const ResizedAxis& a) {
    const bool nearest = attrs.String("mode") == "nearest", cubic = attrs.String("mode") == "cubic";
    const std::string& transform = attrs.String("coordinate_transformation_mode");
    const std::string& rounding = attrs.String("nearest_mode");
    const double slope = attrs.Float("cubic_coeff_a");
    const bool excludes = attrs.Int("exclude_outside") != 0;
    const double stretch = attrs.Int("antialias") != 0 ? std::min(a.scale, 1.0) : 1;
    const int64_t taps =
        nearest ? 1 : 2 * static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / stretch));

    Filter filter;
    ASSIGN_OR_RETURN(filter.indices, Tensor::Allocate({DType::kInt64, {a.output, taps}}));
    ASSIGN_OR_RETURN(filter.weights, Tensor::Allocate({DType::kFloat64, {a.output, taps}}));
    ASSIGN_OR_RETURN(filter.outside, Tensor::Allocate({DType::kBool, {a.output}}));
    const auto last = static_cast<double>(a.input - 1);
    for (int64_t position = 0; position < a.output; ++position) {
      const double exact = SourceOf(transform, a, position);
      filter.outside.data<bool>()[position] = !(exact >= 0 && exact <= last);
      const double x = std::isnan(exact) ? 0 : std::clamp(exact, -1.0, last + 1);
      const double first = nearest ? Nearest(rounding, x) : std::floor(x) + 1 - taps / 2.0;
      const absl::Span<double> weights(filter.weights.data<double>() + position * taps, taps);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double within = std::clamp(first + tap, 0.0, last);
        const double distance = std::abs(first + tap - x) * stretch;
        const double weight = cubic ? CubicWeight(slope, distance) : std::max(1 - distance, 0.0);
        filter.indices.data<int64_t>()[position * taps + tap] = static_cast<int64_t>(within);
        weights[tap] = within != first + tap && excludes ? 0 : weight;
      }
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (double& weight : weights) weight /= sum == 0 ? 1 : sum;
    }
    return filter;
  }

  Tensor indices, weights;  // Each is [positions, taps].
  Tensor outside;           // Whether each position lies outside the input.
};

// With channels last, a Gather moves whole pixels, and the convolutions around it need no
// transposition.
Shape WorkingOrder(Dims shape, absl::Span<const ResizedAxis> axes) {
  constexpr int64_t kLeastChannels = 8;
  const int rank = static_cast<int>(shape.size());
  const auto is_spatial = [](const ResizedAxis& a) { return a.axis >= 2; };
  const bool is_image = !axes.empty() && std::ranges::all_of(axes, is_spatial);
  return is_image && shape[1] >= kLeastChannels ? ToChannelsLast(rank) : AxisRange(0, rank);
}

// plait.Resample(x, indices, weights) sums weighted positions along `axis`. Both tables are
// [results, taps], and each index is within the axis.
Types InferResample(const OpContext& op) {
  Types types = {op.type(0)};
  types[0].shape[*AxisOf(op)] = op.shape(1)[0];
  return types;
}

Values DecomposeResample(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int64_t axis = *AxisOf(op);
  Shape along = op.shape(2);
  along.resize(op.type(0).rank() - axis + 1, 1);
  const Value taps = b.Op("Gather", {call.input(0), call.input(1)}, {{"axis", axis}});
  const Value terms = b.Op("Mul", {taps, b.Reshape(call.input(2), along)});
  return {b.Op("ReduceSum", {terms, b.IntList({axis + 1})}, {{"keepdims", 0}})};
}

Values DecomposeResize(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0)};
  const std::vector<ResizedAxis> axes = *ResolveResize(op);
  const Shape order = WorkingOrder(op.shape(0), axes);
  const Shape position = InversePermutation(order);
  // Integers are blended as floats that hold them, and rounded at the end.
  const bool rounds =
      IsInteger(op.dtype(0)) && op.attrs.String("mode") != "nearest" && !axes.empty();
  const DType blended = SizeOf(op.dtype(0)) == 1 ? DType::kFloat32 : DType::kFloat64;
  Value x = rounds ? b.Cast(call.input(0), blended) : call.input(0);
  x = b.Transpose(x, order);
  Value outside = kNoValue;
  for (const ResizedAxis& a : axes) {
    const absl::StatusOr<Filter> filter = Filter::Of(op.attrs, a);
    b.Fail(filter.status());
    if (!b.status().ok()) return {kNoValue};
    const int64_t axis = position[a.axis];
    Shape along(op.type(0).rank() - axis, 1);
    along[0] = a.output;
    if (op.attrs.String("coordinate_transformation_mode") == "tf_crop_and_resize") {
      const Value here = b.Constant(filter->outside.Reshape(along));
      outside = outside == kNoValue ? here : b.Op("Or", {outside, here});
    }
    if (op.attrs.String("mode") == "nearest") {
      x = b.Op("Gather", {x, b.Constant(filter->indices.Reshape({a.output}))}, {{"axis", axis}});
      continue;
    }
    const Value indices = b.Constant(filter->indices);
    const Value weights = b.Cast(b.Constant(filter->weights), rounds ? blended : op.dtype(0));
    x = b.Op("plait.Resample", {x, indices, weights}, {{"axis", axis}});
  }
  if (rounds) x = b.Cast(b.Op("Round", {x}), op.dtype(0));
  if (outside != kNoValue) {
    const Value fill = b.Constant(Tensor::Scalar(op.attrs.Float("extrapolation_value")));
    x = b.Op("Where", {outside, b.Cast(fill, op.dtype(0)), x});
  }
  return {b.Transpose(x, position)};
}

// Upsample, which was all that Resize was in opset 10.
absl::StatusOr<Values> ExpandUpsample(OpBuilder& b, const OpCall& call) {
  const Floats& listed = call.attrs.FloatList("scales");
  const Value scales = listed.empty() ? call.input(1) : b.Constant(Tensor::Vector<float>(listed));
  return Values{b.Op("Resize", {call.input(0), kNoValue, scales},
                     {{"mode", call.attrs.String("mode")},
                      {"coordinate_transformation_mode", "asymmetric"},
                      {"nearest_mode", "floor"}})};
}

// DepthToSpace if `kToSpace`, and otherwise SpaceToDepth.
template <bool kToSpace>
absl::StatusOr<Types> InferBlocks(const OpContext& op) {
  const int64_t block = op.attrs.Int("blocksize");
  Shape shape = op.shape(0);
  if (kToSpace) RETURN_IF_ERROR(CheckChoice(op.attrs, "mode", {"DCR", "CRD"}));
  if (shape.size() != 4 || block < 1 || block > 255 ||
      (kToSpace ? shape[1] % (block * block) : shape[2] % block + shape[3] % block) != 0) {
    return Invalid("expected images that blocksize=", block,
                   ", from 1 to 255, divides: ", op.Describe(0));
  }
  shape[1] = kToSpace ? shape[1] / (block * block) : shape[1] * block * block;
  for (int axis : {2, 3}) shape[axis] = kToSpace ? shape[axis] * block : shape[axis] / block;
  return Types{{op.dtype(0), std::move(shape)}};
}

template <bool kToSpace>
Values DecomposeBlocks(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int64_t block = op.attrs.Int("blocksize");
  const Shape& image = kToSpace ? op.output().shape : op.shape(0);
  const Shape spread = {image[0], image[1], image[2] / block, block, image[3] / block, block};
  const Shape to_depth = kToSpace && op.attrs.String("mode") == "CRD" ? Shape{0, 1, 3, 5, 2, 4}
                                                                      : Shape{0, 3, 5, 1, 2, 4};
  const Value x = b.Reshape(call.input(0), kToSpace ? Permute(spread, to_depth) : spread);
  return {b.Reshape(b.Transpose(x, kToSpace ? InversePermutation(to_depth) : to_depth),
                    op.output().shape)};
}

}  // namespace

void RegisterResizeOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Resize",
                 .inputs = {1, 4},
                 .attrs = {{"antialias", 0},
                           {"axes", Ints()},
                           {"coordinate_transformation_mode", "half_pixel"},
                           {"cubic_coeff_a", -0.75F},
                           {"exclude_outside", 0},
                           {"extrapolation_value", 0.0F},
                           {"keep_aspect_ratio_policy", "stretch"},
                           {"mode", "nearest"},
                           {"nearest_mode", "round_prefer_floor"}},
                 .static_inputs = {kRoi, kScales, kSizes},
                 .since = 11,
                 .upgrade = [](OpBuilder& b, int /*opset*/,
                               OpCall call) { return b.Emit("Upsample", std::move(call)); },
                 .infer = InferResize,
                 .decompose = DecomposeResize});
  ops.push_back({.name = "plait.Resample",
                 .inputs = {3},
                 .attrs = {{"axis", 0}},
                 .infer = InferResample,
                 .decompose = DecomposeResample});
  ops.push_back({.name = "Upsample",
                 .inputs = {1, 2},
                 .attrs = {{"mode", "nearest"}, {"scales", Floats()}},
                 .expand = ExpandUpsample});
  ops.push_back({.name = "DepthToSpace",
                 .attrs = {{"blocksize", 0}, {"mode", "DCR"}},
                 .required_attrs = {"blocksize"},
                 .any_dtype = true,
                 .infer = InferBlocks<true>,
                 .decompose = DecomposeBlocks<true>});
  ops.push_back({.name = "SpaceToDepth",
                 .attrs = {{"blocksize", 0}},
                 .required_attrs = {"blocksize"},
                 .any_dtype = true,
                 .infer = InferBlocks<false>,
                 .decompose = DecomposeBlocks<false>});
}

}  // namespace plait
