// Ops on the boxes of an object detector.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "ops/channels_last.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

// A bin takes the square of this many samples.
constexpr int64_t kHighestSamplingRatio = 1 << 10;

// Input 1 has `columns` numbers for each box, and each box gives an image of `bins`.
absl::StatusOr<Types> InferPooledBoxes(const OpContext& op, int64_t columns, Dims bins) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 1));
  if (op.type(0).rank() != 4 || op.shape(0)[2] == 0 || op.shape(0)[3] == 0) {
    return Invalid("expected images of two axes, with pixels, but ", op.Describe(0));
  }
  RETURN_IF_ERROR(CheckMinRank(op, 1, 2));
  RETURN_IF_ERROR(CheckShape(op, 1, {op.shape(1)[0], columns}));
  if (bins.size() != 2 || std::ranges::min(bins) < 1) {
    return Invalid("expected a positive height and width for the result, not ", ToString(bins));
  }
  return Types{{op.dtype(0), {op.shape(1)[0], op.shape(0)[1], bins[0], bins[1]}}};
}

// Emits plait.PoolBoxes, on input 0 and for a result that have their channels first.
Values PoolBoxes(OpBuilder& b, const OpContext& op, Values inputs, const Attributes& attrs) {
  const Shape& shape = op.output().shape;
  if (NumElements(shape) == 0) return {Filled(b, op.output(), 0)};
  const DType wide = Widened(op.dtype(0));
  const Value pooled = b.Op("plait.PoolBoxes",
                            {b.Transpose(b.Cast(inputs[0], wide), ToChannelsLast(4)),
                             b.Cast(inputs[1], wide), b.Cast(inputs[2], DType::kInt64)},
                            attrs.With({{"output_height", shape[2]}, {"output_width", shape[3]}}));
  return {b.Cast(b.Transpose(pooled, ToChannelsFirst(4)), op.dtype(0))};
}

Types InferPoolBoxes(const OpContext& op) {
  return {{op.dtype(0),
           {op.shape(1)[0], op.attrs.Int("output_height"), op.attrs.Int("output_width"),
            op.shape(0).back()}}};
}

absl::StatusOr<Types> InferRoiAlign(const OpContext& op) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "mode", {"avg", "max"}));
  RETURN_IF_ERROR(
      CheckChoice(op.attrs, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}));
  if (op.attrs.Int("sampling_ratio") > kHighestSamplingRatio) {
    return Unsupported("sampling_ratio may be ", kHighestSamplingRatio, " at most");
  }
  ASSIGN_OR_RETURN(
      Types types,
      InferPooledBoxes(op, 4, {op.attrs.Int("output_height"), op.attrs.Int("output_width")}));
  RETURN_IF_ERROR(CheckDType(op, 2, kIndices));
  RETURN_IF_ERROR(CheckShape(op, 2, {op.shape(1)[0]}));
  return types;
}

// Before opset 16 no box was moved by half a pixel.
absl::StatusOr<Values> UpgradeRoiAlign(OpBuilder& b, int /*opset*/, OpCall call) {
  call.attrs = Attributes{{"coordinate_transformation_mode", "output_half_pixel"}}.With(call.attrs);
  return b.Emit("RoiAlign", std::move(call));
}

Values DecomposeMaxRoiPool(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Values columns = b.Emit("Split", {{call.input(1), b.IntList({1, 4})}, {{"axis", 1}}, 2});
  return PoolBoxes(b, op, {call.input(0), columns[1], b.Reshape(columns[0], {op.shape(1)[0]})},
                   op.attrs.Without("pooled_shape").With({{"mode", "pixels"}}));
}

struct Box {
  static Box FromCorners(const float* p) {
    return {std::min(p[0], p[2]), std::min(p[1], p[3]), std::max(p[0], p[2]), std::max(p[1], p[3])};
  }
  static Box FromCenter(const float* p) {
    return {p[1] - p[3] / 2, p[0] - p[2] / 2, p[1] + p[3] / 2, p[0] + p[2] / 2};
  }

  float area() const { return (bottom - top) * (right - left); }

  // The intersection over the union.
  float Overlap(const Box& other) const {
    const Box both = {std::max(top, other.top), std::max(left, other.left),
                      std::min(bottom, other.bottom), std::min(right, other.right)};
    if (both.bottom <= both.top || both.right <= both.left) return 0;
    return both.area() / (area() + other.area() - both.area());
  }

  float top, left, bottom, right;
};

struct Suppression {
  // The numbers of the boxes that are kept, best first. Of two with one score, the earlier wins.
  std::vector<int64_t> Select(const float* boxes, absl::Span<const float> scores) const {
    std::vector<std::pair<float, int64_t>> heap;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!std::isnan(scores[i]) && !(scores[i] <= score_threshold))
        heap.emplace_back(scores[i], -i);
    }
    std::ranges::make_heap(heap);
    std::vector<int64_t> numbers;
    std::vector<Box> kept;
    for (; !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      const int64_t number = -heap.back().second;
      const Box box = (centered ? Box::FromCenter : Box::FromCorners)(boxes + 4 * number);
      const auto hides = [&](const Box& better) { return box.Overlap(better) > overlap_threshold; };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      numbers.push_back(number);
    }
    return numbers;
  }

  bool centered;
  int64_t most;
  float overlap_threshold;
  float score_threshold;  // NaN if there is none.
};

absl::StatusOr<Suppression> ResolveSuppression(const OpContext& op) {
  constexpr DTypeClass kSingles = {[](DType t) { return t == DType::kFloat32; }, "f32"};
  RETURN_IF_ERROR(CheckDType(op, 0, kSingles));
  RETURN_IF_ERROR(CheckDType(op, 1, kSingles));
  const Dims scores = op.shape(1);
  if (scores.size() != 3 || op.shape(0) != Shape{scores[0], scores[2], 4}) {
    return Invalid("expected [batch, boxes, 4] and [batch, classes, boxes]: ", op.Describe(0), ", ",
                   op.Describe(1));
  }
  RETURN_IF_ERROR(CheckScalar(op, 2, kIndices));
  RETURN_IF_ERROR(CheckScalar(op, 3, kSingles));
  RETURN_IF_ERROR(CheckScalar(op, 4, kSingles));
  const float overlap = op.has_input(3) ? *op.constant(3)->data<float>() : 0;
  if (std::isnan(overlap) || overlap < 0 || overlap > 1) {
    return Invalid("iou_threshold must be from 0 to 1, not ", overlap);
  }
  return Suppression{op.attrs.Int("center_point_box") == 1,
                     op.has_input(2) ? op.constant(2)->ToInts()[0] : 0, overlap,
                     op.has_input(4) ? *op.constant(4)->data<float>() : NAN};
}

absl::StatusOr<std::vector<Tensor>> EvaluateSuppression(const OpContext& op) {
  ASSIGN_OR_RETURN(const Suppression suppression, ResolveSuppression(op));
  const int64_t classes = op.shape(1)[1];
  const int64_t count = op.shape(1)[2];
  const absl::Span<const float> scores = op.constant(1)->span<const float>();
  std::pmr::vector<int64_t> rows(ChargedMemory());
  for (int64_t list = 0; list * count < std::ssize(scores); ++list) {
    const float* boxes = op.constant(0)->data<float>() + list / classes * count * 4;
    for (int64_t number : suppression.Select(boxes, scores.subspan(list * count, count))) {
      rows.insert(rows.end(), {list / classes, list % classes, number});
    }
  }
  return std::vector{Tensor::Of<int64_t>({std::ssize(rows) / 3, 3}, rows)};
}

}  // namespace

void RegisterDetectionOps(std::vector<OpDef>& ops) {
  const Attributes align = {{"coordinate_transformation_mode", "half_pixel"},
                            {"mode", "avg"},
                            {"output_height", 1},
                            {"output_width", 1},
                            {"sampling_ratio", 0},
                            {"spatial_scale", 1.0F}};
  // RoiAlign with channels last, in float32 or float64. The mode "pixels" makes it MaxRoiPool.
  ops.push_back({.name = "plait.PoolBoxes",
                 .inputs = {3},
                 .attrs = align,
                 .infer = InferPoolBoxes,
                 .cost = [](const OpContext& op) {
                   return CostWithFlops(op, 300 * static_cast<double>(op.output().elements()));
                 }});
  ops.push_back({.name = "RoiAlign",
                 .inputs = {3},
                 .attrs = align,
                 .since = 16,
                 .upgrade = UpgradeRoiAlign,
                 .infer = InferRoiAlign,
                 .decompose = [](OpBuilder& b, const OpContext& op, const OpCall& call) {
                   return PoolBoxes(b, op, call.inputs, op.attrs);
                 }});
  ops.push_back({.name = "MaxRoiPool",
                 .inputs = {2},
                 .attrs = {{"pooled_shape", Ints()}, {"spatial_scale", 1.0F}},
                 .required_attrs = {"pooled_shape"},
                 .infer =
                     [](const OpContext& op) {
                       return InferPooledBoxes(op, 5, op.attrs.IntList("pooled_shape"));
                     },
                 .decompose = DecomposeMaxRoiPool});
  ops.push_back({.name = "NonMaxSuppression",
                 .inputs = {2, 5},
                 .attrs = {{"center_point_box", 0}},
                 .evaluate = EvaluateSuppression});
}

}  // namespace plait
