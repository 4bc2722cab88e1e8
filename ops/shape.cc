// Ops that read a shape, or give the same elements under another one.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/slice.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

std::optional<ByteOffsets> WholeInput(const OpContext& /*op*/) { return ByteOffsets{0}; }

absl::StatusOr<Types> InferIdentity(const OpContext& op) { return Types{op.type(0)}; }

absl::StatusOr<Types> InferShape(const OpContext& op) {
  return Types{{DType::kInt64, {std::ssize(SizesReadBy(op))}}};
}

absl::StatusOr<Types> InferSize(const OpContext& /*op*/) { return Types{{DType::kInt64, {}}}; }

absl::StatusOr<Types> InferReshape(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape requested, StaticInts(op, 1));
  const auto refuse = [&](std::string_view why) {
    return Invalid("cannot reshape to ", ToString(requested), ", since ", why, ": ",
                   op.Describe(0));
  };
  TensorType result = {op.dtype(0), requested};
  int64_t* unknown = nullptr;
  for (int axis = 0; axis < result.rank(); ++axis) {
    int64_t& size = result.shape[axis];
    if (size == -1) {
      if (unknown != nullptr) return refuse("only one size may be -1");
      unknown = &size;
      size = 1;
    } else if (size == 0 && op.attrs.Int("allowzero") == 0) {
      if (axis >= op.type(0).rank()) return refuse("a 0 has no size to copy");
      size = op.shape(0)[axis];
    }
  }
  if (const absl::Status valid = result.Validate(); !valid.ok()) return refuse(valid.message());
  if (unknown != nullptr) {
    if (result.elements() == 0) return refuse("the -1 could be any size");
    *unknown = op.type(0).elements() / result.elements();
  }
  if (result.elements() != op.type(0).elements()) return refuse("the element counts differ");
  return Types{std::move(result)};
}

absl::StatusOr<Types> InferFlatten(const OpContext& op) {
  const Dims shape = op.shape(0);
  int axis = op.type(0).rank();
  if (op.attrs.Int("axis") != axis) {
    ASSIGN_OR_RETURN(axis, AxisOf(op));
  }
  return Types{{op.dtype(0), {NumElements(shape.first(axis)), NumElements(shape.subspan(axis))}}};
}

absl::StatusOr<Types> InferSqueeze(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape axes, ListedAxes(op, 1, {}));
  Shape shape;
  for (int axis = 0; axis < op.type(0).rank(); ++axis) {
    const int64_t size = op.shape(0)[axis];
    const bool drop = op.has_input(1) ? std::ranges::count(axes, axis) > 0 : size == 1;
    if (drop && size != 1) return Invalid("axis ", axis, " must have size 1: ", op.Describe(0));
    if (!drop) shape.push_back(size);
  }
  return Types{{op.dtype(0), std::move(shape)}};
}

absl::StatusOr<Types> InferUnsqueeze(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape listed, StaticInts(op, 1));
  if (listed.size() > kMaxRank) return Invalid("too many new axes: ", op.Describe(1));
  ASSIGN_OR_RETURN(Shape axes,
                   NormalizeAxes(listed, op.type(0).rank() + static_cast<int>(listed.size())));
  std::ranges::sort(axes);
  Shape shape = op.shape(0);
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return Types{{op.dtype(0), std::move(shape)}};
}

absl::StatusOr<Types> InferTranspose(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape permutation, PermutationOf(op));
  return Types{{op.dtype(0), Permute(op.shape(0), permutation)}};
}

std::optional<ByteOffsets> TransposeViews(const OpContext& op) {
  const Shape permutation = *PermutationOf(op);
  const Strides strides = Permute(RowMajorStrides(op.shape(0)), permutation);
  if (!IsOneRun(Permute(op.shape(0), permutation), strides)) return std::nullopt;
  return WholeInput(op);
}

absl::StatusOr<Types> InferExpand(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape target, StaticInts(op, 1));
  std::optional<Shape> shape = BroadcastShapes(op.shape(0), target);
  if (!shape) return Invalid("cannot expand to ", ToString(target), ": ", op.Describe(0));
  return Types{{op.dtype(0), *std::move(shape)}};
}

absl::StatusOr<Types> InferTile(const OpContext& op) {
  ASSIGN_OR_RETURN(const Shape repeats, StaticInts(op, 1));
  Shape shape = op.shape(0);
  bool valid = repeats.size() == shape.size();
  for (size_t axis = 0; valid && axis < shape.size(); ++axis) {
    valid = repeats[axis] >= 0 && !__builtin_mul_overflow(shape[axis], repeats[axis], &shape[axis]);
  }
  if (!valid) return Invalid("cannot repeat ", ToString(repeats), " times: ", op.Describe(0));
  return Types{{op.dtype(0), std::move(shape)}};
}

Values ReshapeGradient(Backward& g) { return {g.b.Reshape(g.dy(), g.op.shape(0))}; }

Values TransposeGradient(Backward& g) {
  return {g.b.Transpose(g.dy(), InversePermutation(*PermutationOf(g.op)))};
}

Values ExpandGradient(Backward& g) {
  return {SumToShape(g.b, g.dy(), g.op.output().shape, g.op.shape(0))};
}

Values TileGradient(Backward& g) {
  const Shape tiles = TileView(g.op).shape;
  Shape one = tiles;
  for (size_t axis = 0; axis < one.size(); axis += 2) one[axis] = 1;
  return {g.b.Reshape(SumToShape(g.b, g.b.Reshape(g.dy(), tiles), tiles, one), g.op.shape(0))};
}

// For an op that can only add elements to its input.
std::optional<ByteOffsets> WholeInputIfNoLarger(const OpContext& op) {
  if (op.output().elements() != op.type(0).elements()) return std::nullopt;
  return WholeInput(op);
}

}  // namespace

void RegisterShapeOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Identity",
                 .any_dtype = true,
                 .infer = InferIdentity,
                 .gradient = ReshapeGradient,
                 .views = WholeInput});
  ops.push_back({.name = "Shape",
                 .attrs = {{"start", 0}, {"end", kMaxRank}},
                 .type_only_inputs = {0},
                 .any_dtype = true,
                 .infer = InferShape});
  ops.push_back({.name = "Size", .type_only_inputs = {0}, .any_dtype = true, .infer = InferSize});
  ops.push_back({.name = "Reshape",
                 .inputs = {2},
                 .attrs = {{"allowzero", 0}},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .infer = InferReshape,
                 .gradient = ReshapeGradient,
                 .views = WholeInput});
  ops.push_back({.name = "Flatten",
                 .attrs = {{"axis", 1}},
                 .any_dtype = true,
                 .infer = InferFlatten,
                 .gradient = ReshapeGradient,
                 .views = WholeInput});
  ops.push_back({.name = "Squeeze",
                 .inputs = {1, 2},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .since = 13,
                 .upgrade = MoveAttrsToInputs("Squeeze", {{"axes", Ints()}}),
                 .infer = InferSqueeze,
                 .gradient = ReshapeGradient,
                 .views = WholeInput});
  ops.push_back({.name = "Unsqueeze",
                 .inputs = {2},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .since = 13,
                 .upgrade = MoveAttrsToInputs("Unsqueeze", {{"axes", Ints()}}),
                 .infer = InferUnsqueeze,
                 .gradient = ReshapeGradient,
                 .views = WholeInput});
  ops.push_back({.name = "Transpose",
                 .attrs = {{"perm", Ints()}},
                 .any_dtype = true,
                 .infer = InferTranspose,
                 .gradient = TransposeGradient,
                 .views = TransposeViews});
  ops.push_back({.name = "Expand",
                 .inputs = {2},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .infer = InferExpand,
                 .gradient = ExpandGradient,
                 .views = WholeInputIfNoLarger});
  ops.push_back({.name = "Tile",
                 .inputs = {2},
                 .static_inputs = {1},
                 .any_dtype = true,
                 .infer = InferTile,
                 .gradient = TileGradient,
                 .views = WholeInputIfNoLarger});
}

}  // namespace plait
