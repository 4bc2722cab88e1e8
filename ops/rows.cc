// A table that is zero but for some rows, as a list of those rows. It is what the gradient of a
// Gather is made of. The attribute `size` is how many rows the table has.

#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::Status CheckRows(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 1, kFloats));
  RETURN_IF_ERROR(CheckMinRank(op, 1, 1));
  if (op.type(0) == TensorType{DType::kInt64, {op.shape(1)[0]}}) return absl::OkStatus();
  return Invalid("expected an i64 for each row: ", op.Describe(0), ", ", op.Describe(1));
}

absl::StatusOr<Types> InferMergeRows(const OpContext& op) {
  RETURN_IF_ERROR(CheckRows(op));
  return Types{op.type(0), op.type(1)};
}

absl::StatusOr<Types> InferSpreadRows(const OpContext& op) {
  RETURN_IF_ERROR(CheckRows(op));
  Types types = {op.type(1)};
  types[0].shape[0] = op.attrs.Int("size");
  return types;
}

}  // namespace

void RegisterRowOps(std::vector<OpDef>& ops) {
  // From indices, as Gather takes them, and a row for each: the distinct indices in rising order,
  // and the sum of each one's rows, in their order. The rest is filled with `size`, and with zeros.
  ops.push_back({.name = "plait.MergeRows",
                 .inputs = {2},
                 .outputs = {2},
                 .attrs = {{"size", 0}},
                 .infer = InferMergeRows});
  // From the results of that: the whole table.
  ops.push_back({.name = "plait.SpreadRows",
                 .inputs = {2},
                 .attrs = {{"size", 0}},
                 .infer = InferSpreadRows});
}

}  // namespace plait
