// Ops that choose elements by their positions.

#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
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

absl::StatusOr<Types> InferGatherElements(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  ASSIGN_OR_RETURN(const int axis, AxisOf(op));
  bool fits = op.type(0).rank() == op.type(1).rank();
  for (int i = 0; fits && i < op.type(0).rank(); ++i) {
    fits = i == axis || op.shape(1)[i] <= op.shape(0)[i];
  }
  if (!fits) {
    return Invalid("the indices must have the data's rank, and be no larger except on axis ", axis,
                   ": ", op.Describe(0), ", ", op.Describe(1));
  }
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

void RegisterIndexingOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "Gather",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .infer = InferGather,
                 .cost = CostOfSelection});
  ops.push_back({.name = "GatherElements",
                 .inputs = {2},
                 .attrs = {{"axis", 0}},
                 .infer = InferGatherElements,
                 .cost = CostOfSelection});
  ops.push_back({.name = "GatherND",
                 .inputs = {2},
                 .attrs = {{"batch_dims", 0}},
                 .infer = InferGatherND,
                 .cost = CostOfSelection});
  ops.push_back({.name = "Trilu", .inputs = {1, 2}, .attrs = {{"upper", 1}}, .infer = InferTrilu});
}

}  // namespace plait
