// Ops that choose elements by their positions.

#include "ops/indexing.h"

#include <optional>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

Shape Join(std::initializer_list<Dims> pieces) {
  Shape shape;
  for (Dims piece : pieces) shape.insert(shape.end(), piece.begin(), piece.end());
  return shape;
}

absl::StatusOr<Types> InferGather(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  const Dims data = op.shape(0);
  return Types{{op.dtype(0), Join({data.first(axis), op.shape(1), data.subspan(axis + 1)})}};
}

std::optional<ByteOffsets> GatherViews(const OpContext& op) {
  const std::optional<int64_t> index = SoleIndex(op);
  if (!index || NumElements(Dims(op.shape(0)).first(*AxisOf(op))) != 1) return std::nullopt;
  return ByteOffsets{*index * op.output().bytes()};
}

Values GatherGradient(Backward& g) {
  const int axis = *AxisOf(g.op);
  const Shape& data = g.op.shape(0);
  const std::optional<int64_t> index = SoleIndex(g.op);
  if ((axis == 0 && data.size() == 2) || !index) {
    return {ScatterSum(g.b, g.dy(), g.x(1), g.op.type(1).elements(), data, axis)};
  }
  // One known index is a slice, unless it is a row of a table.
  Shape slice = data;
  slice[axis] = 1;
  return {g.b.Op("Pad", {g.b.Reshape(g.dy(), slice), g.b.IntList({*index, data[axis] - *index - 1}),
                         kNoValue, g.b.IntList({axis})})};
}

// The op itself, on the elements' numbers, says where each result came from.
Values SelectionGradient(Backward& g) {
  OpBuilder& b = g.b;
  const TensorType& data = g.op.type(0);
  const Value numbers = b.Reshape(Iota(b, data.elements()), data.shape);
  const Value sources = b.Emit(*g.op.def, {{numbers, g.x(1)}, g.op.attrs})[0];
  const Value sums = ScatterSum(b, g.dy(), sources, g.op.output().elements(), {data.elements()}, 0);
  return {b.Reshape(sums, data.shape)};
}

Values TriluGradient(Backward& g) { return {g.b.Op("Trilu", {g.dy(), g.x(1)}, g.op.attrs)}; }

absl::StatusOr<Types> InferGatherElements(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  RETURN_IF_ERROR(CheckElementIndices(op));
  return Types{{op.dtype(0), op.shape(1)}};
}

absl::StatusOr<Types> InferGatherND(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  const Dims data = op.shape(0);
  const Dims indices = op.shape(1);
  const int64_t batch = op.attrs.Int("batch_dims");
  if (batch < 0 || batch >= std::ssize(data) || batch >= std::ssize(indices) ||
      data.first(batch) != indices.first(batch)) {
    return Invalid("batch_dims=", batch,
                   " must count leading axes that both inputs share: ", op.Describe(0), ", ",
                   op.Describe(1));
  }
  const int64_t depth = indices.back();
  if (depth < 1 || batch + depth > std::ssize(data)) {
    return Invalid("the last axis of the indices must have a size from 1 to ",
                   std::ssize(data) - batch, ": ", op.Describe(1));
  }
  return Types{
      {op.dtype(0), Join({indices.first(indices.size() - 1), data.subspan(batch + depth)})}};
}

absl::StatusOr<Types> InferTrilu(const OpContext& op) {
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  RETURN_IF_ERROR(CheckScalar(op, 1, kIndices));
  return Types{op.type(0)};
}

}  // namespace

std::optional<int64_t> SoleIndex(const OpContext& op) {
  if (op.constant(1) == nullptr || op.type(1).elements() != 1) return std::nullopt;
  const int64_t index = op.constant(1)->ToInts()[0], size = op.shape(0)[*AxisOf(op)];
  if (index < -size || index >= size) return std::nullopt;
  return index < 0 ? index + size : index;
}

absl::Status CheckElementIndices(const OpContext& op) {
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  bool fits = op.type(0).rank() == op.type(1).rank();
  for (int i = 0; fits && i < op.type(0).rank(); ++i) {
    fits = i == axis || op.shape(1)[i] <= op.shape(0)[i];
  }
  if (fits) return absl::OkStatus();
  return Invalid("the indices must have the data's rank, and be no larger except on axis ", axis,
                 ": ", op.Describe(0), ", ", op.Describe(1));
}

void RegisterIndexingOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Gather",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .any_dtype = true,
                 .infer = InferGather,
                 .gradient = GatherGradient,
                 .cost = CostOfSelection,
                 .views = GatherViews});
  ops.push_back({.name = "GatherElements",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .any_dtype = true,
                 .infer = InferGatherElements,
                 .gradient = SelectionGradient,
                 .cost = CostOfSelection});
  ops.push_back({.name = "GatherND",
                 .inputs = {2},
                 .attrs = {{"batch_dims", 0}},
                 .any_dtype = true,
                 .infer = InferGatherND,
                 .gradient = SelectionGradient,
                 .cost = CostOfSelection});
  ops.push_back({.name = "Trilu",
                 .inputs = {1, 2},
                 .attrs = {{"upper", 1}},
                 .any_dtype = true,
                 .infer = InferTrilu,
                 .gradient = TriluGradient});
}

}  // namespace plait
