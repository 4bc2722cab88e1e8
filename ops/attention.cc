#include "ops/attention.h"

#include <algorithm>
#include <string_view>

#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

constexpr std::array<int64_t, 4> kAttentionAxes = {0, 1, 2, 3};
// For q, k, v and y.
constexpr std::array<std::string_view, 4> kAttentionPerms = {"perm_q", "perm_k", "perm_v",
                                                             "perm_y"};

const Ints& AttentionPerm(const OpContext& op, int i) {
  return op.attrs.IntList(kAttentionPerms[i]);
}

AttentionGeometry::Layout ToLayout(Dims strides) {
  return {strides[0], strides[1], strides[2], strides[3]};
}

Shape AttentionResultShape(const OpContext& op, const AttentionGeometry& sizes) {
  return Permute({sizes.batch, sizes.heads, sizes.queries, sizes.value_depth},
                 AttentionPerm(op, 3));
}

absl::StatusOr<Types> InferAttention(const OpContext& op) {
  ASSIGN_OR_RETURN(const AttentionGeometry geometry, ResolveAttention(op));
  return Types{{op.dtype(0), AttentionResultShape(op, geometry)}};
}

// A softmax gives NaN for a whole row or for none of it. Zero weights in place of such a row make
// each result the sum of 0 * v down a column: 0, or NaN if the column is not finite. Any other NaN
// in y comes from such a column too, so that sum is right for every NaN.
Value AttendWithZerosForNan(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value y = b.Op("plait.Attention", call.inputs, call.attrs.Without("zero_nan"));
  const Value v = call.inputs[2];
  const Value sums = b.Op("ReduceSum", {b.Op("Sub", {v, v}), b.IntList({AttentionPerm(op, 2)[2]})});
  const Value is_nan = b.Op("IsNaN", {y});
  return b.Op("Where",
              {is_nan, b.Transpose(sums, Permute(AttentionPerm(op, 2), AttentionPerm(op, 3))), y});
}

Values DecomposeAttention(OpBuilder& b, const OpContext& op, const OpCall& call) {
  if (op.attrs.Int("zero_nan") != 0) return {AttendWithZerosForNan(b, op, call)};
  Ints keys_last = AttentionPerm(op, 1);
  std::swap(keys_last[2], keys_last[3]);

  // Scaling before the product keeps float16 scores from overflowing.
  Value q = b.Transpose(call.inputs[0], AttentionPerm(op, 0));
  if (const float scale = op.attrs.Float("scale"); scale != 1) {
    q = b.With("Mul", q, scale);
  }
  Value scores = b.Op("MatMul", {q, b.Transpose(call.inputs[1], keys_last)});
  if (op.has_input(3)) scores = b.Op("Add", {scores, call.inputs[3]});
  const Value weights = b.Op("Softmax", {scores});
  const Value y = b.Op("MatMul", {weights, b.Transpose(call.inputs[2], AttentionPerm(op, 2))});
  return {b.Transpose(y, AttentionPerm(op, 3))};
}

Cost AttentionCost(const OpContext& op) {
  const AttentionGeometry sizes = *ResolveAttention(op);
  const auto rows = static_cast<double>(sizes.batch * sizes.heads * sizes.queries);
  return CostWithFlops(
      op, 2 * rows * static_cast<double>(sizes.keys * (sizes.depth + sizes.value_depth)));
}

}  // namespace

absl::StatusOr<AttentionGeometry> ResolveAttention(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kFloats));
  for (std::string_view name : kAttentionPerms) {
    const Ints& permutation = op.attrs.IntList(name);
    if (!std::ranges::is_permutation(permutation, kAttentionAxes) || permutation[3] != 3) {
      return Invalid(name, " must order four axes and keep the last, but is ",
                     ToString(permutation));
    }
  }
  const float scale = op.attrs.Float("scale");
  if (!(scale > 0 && scale <= 1)) return Invalid("scale must be in (0, 1], but is ", scale);

  std::array<Shape, 3> shapes;
  std::array<AttentionGeometry::Layout, 3> layouts;
  for (int i = 0; i < 3; ++i) {
    if (op.type(i).rank() != 4 || op.type(i).elements() == 0) {
      return Invalid("expected four axes, none of them empty, but ", op.Describe(i));
    }
    shapes[i] = Permute(op.shape(i), AttentionPerm(op, i));
    layouts[i] = ToLayout(Permute(RowMajorStrides(op.shape(i)), AttentionPerm(op, i)));
  }
  const auto& [q, k, v] = shapes;
  if (k != Shape{q[0], q[1], k[2], q[3]} || v != Shape{q[0], q[1], k[2], v[3]}) {
    return Invalid("the sizes differ: ", op.Describe(0), ", ", op.Describe(1), ", ",
                   op.Describe(2));
  }

  AttentionGeometry geometry = {.batch = q[0],
                                .heads = q[1],
                                .queries = q[2],
                                .keys = k[2],
                                .depth = q[3],
                                .value_depth = v[3],
                                .scale = scale,
                                .q = layouts[0],
                                .k = layouts[1],
                                .v = layouts[2],
                                .zeroes_nan = op.attrs.Int("zero_nan") != 0};
  const Shape result = AttentionResultShape(op, geometry);
  RETURN_IF_ERROR((TensorType{op.dtype(0), result}.Validate()));
  geometry.y = ToLayout(Permute(RowMajorStrides(result), InversePermutation(AttentionPerm(op, 3))));
  if (!op.has_input(3)) return geometry;

  const Shape& mask = op.shape(3);
  const Shape scores = {q[0], q[1], q[2], k[2]};
  if (mask.empty() || mask.back() != geometry.keys || BroadcastShapes(mask, scores) != scores) {
    return Invalid("the mask must hold every key and broadcast to ", ToString(scores), ", but ",
                   op.Describe(3));
  }
  geometry.mask = ToLayout(StridesOver(scores, mask));
  geometry.mask->back() = 1;  // Even with one key.
  return geometry;
}

void RegisterAttentionOps(std::vector<OpDef>& ops) {
  const Ints in_order(kAttentionAxes.begin(), kAttentionAxes.end());
  ops.push_back({.name = "plait.Attention",
                 .inputs = {3, 4},
                 .attrs = {{"scale", 1.0f},
                           {"perm_q", in_order},
                           {"perm_k", in_order},
                           {"perm_v", in_order},
                           {"perm_y", in_order},
                           {"zero_nan", 0}},
                 .infer = InferAttention,
                 .decompose = DecomposeAttention,
                 .cost = AttentionCost});
}

}  // namespace plait
