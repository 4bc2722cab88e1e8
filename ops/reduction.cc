// Ops that combine the elements along some axes.

#include <algorithm>
#include <utility>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

Shape ReduceShape(Dims shape, Dims axes, bool keepdims) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || keepdims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

Cost CostOfReduction(const OpContext& op) {
  return CostWithFlops(op, static_cast<double>(op.type(0).elements()));
}

// What every Reduce op has. `since` is the opset in which its axes became an input.
OpDef Signature(std::string_view name, int since) {
  return {.name = name,
          .inputs = {1, 2},
          .attrs = {{"keepdims", 1}, {"noop_with_empty_axes", 0}},
          .static_inputs = {1},
          .since = since,
          .upgrade = MoveAttrsToInputs(name, {{"axes", Ints()}})};
}

OpDef Primitive(std::string_view name, DTypeClass allowed, int since = 18) {
  OpDef def = Signature(name, since);
  def.infer = [allowed](const OpContext& op) -> absl::StatusOr<Types> {
    RETURN_IF_ERROR(CheckDType(op, 0, allowed));
    ASSIGN_OR_RETURN(const Shape axes, ReducedAxes(op));
    return Types{{op.dtype(0), ReduceShape(op.shape(0), axes, op.attrs.Int("keepdims") != 0)}};
  };
  def.cost = CostOfReduction;
  return def;
}

OpDef Shorthand(std::string_view name, Value (*formula)(OpBuilder&, Value x, const OpCall&)) {
  OpDef def = Signature(name, 18);
  def.expand = [formula](OpBuilder& b, const OpCall& call) {
    return Values{formula(b, call.input(0), call)};
  };
  return def;
}

// Sums `x` over the axes of `call`.
Value Sum(OpBuilder& b, Value x, const OpCall& call) {
  return b.Op("ReduceSum", {x, call.input(1)}, call.attrs);
}

Value SumSquare(OpBuilder& b, Value x, const OpCall& call) {
  return Sum(b, b.Op("Mul", {x, x}), call);
}

// Shifts by the largest element, if that is finite, so that no exponential overflows.
Value LogSumExp(OpBuilder& b, Value x, const OpCall& call) {
  const Value peak = b.Op("ReduceMax", {x, call.input(1)}, call.attrs.With({{"keepdims", 1}}));
  const Value infinite = b.Op("IsInf", {peak});
  const Value shift = b.Op("Where", {infinite, b.ScalarLike(0, x), peak});
  const Value log = b.Op("Log", {Sum(b, b.Op("Exp", {b.Op("Sub", {x, shift})}), call)});
  return b.Op("Add", {log, Sum(b, shift, call)});
}

absl::StatusOr<Types> InferArgExtreme(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  ASSIGN_OR_RETURN(const int64_t axis, AxisOf(op));
  if (op.shape(0)[axis] == 0) return Invalid("axis ", axis, " is empty: ", op.Describe(0));
  return Types{{DType::kInt64, ReduceShape(op.shape(0), {axis}, op.attrs.Int("keepdims") != 0)}};
}

absl::StatusOr<Types> InferCumSum(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  RETURN_IF_ERROR(CheckScalar(op, 1, kIndices));
  RETURN_IF_ERROR(ListedAxes(op, 1, {}).status());
  return Types{op.type(0)};
}

Shape SpatialAxes(const OpContext& op) { return AxisRange(2, op.type(0).rank()); }

OpDef GlobalPool(std::string_view name, std::string_view reduction) {
  return {.name = name,
          .infer = [](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
            RETURN_IF_ERROR(CheckMinRank(op, 0, 3));
            return Types{{op.dtype(0), ReduceShape(op.shape(0), SpatialAxes(op), true)}};
          },
          .decompose =
              [reduction](OpBuilder& b, const OpContext& op, const OpCall& call) {
                return Values{b.Op(reduction, {call.input(0), b.IntList(SpatialAxes(op))})};
              },
          .cost = CostOfReduction};
}

}  // namespace

void RegisterReductionOps(std::vector<OpDef>& ops) {
  ops.push_back(Primitive("ReduceSum", kNumbers, 13));
  ops.push_back(Primitive("ReduceMean", kNumbers));
  ops.push_back(Primitive("ReduceProd", kNumbers));
  ops.push_back(Primitive("ReduceMax", kAnyDType));
  ops.push_back(Primitive("ReduceMin", kAnyDType));

  ops.push_back(Shorthand("ReduceSumSquare", SumSquare));
  ops.push_back(Shorthand("ReduceLogSumExp", LogSumExp));
  ops.push_back(Shorthand("ReduceL1", [](OpBuilder& b, Value x, const OpCall& call) {
    return Sum(b, b.Op("Abs", {x}), call);
  }));
  ops.push_back(Shorthand("ReduceL2", [](OpBuilder& b, Value x, const OpCall& call) {
    return b.Op("Sqrt", {SumSquare(b, x, call)});
  }));
  ops.push_back(Shorthand("ReduceLogSum", [](OpBuilder& b, Value x, const OpCall& call) {
    return b.Op("Log", {Sum(b, x, call)});
  }));

  for (std::string_view name : {"ArgMax", "ArgMin"}) {
    ops.push_back({.name = name,
                   .attrs = {{"axis", 0}, {"keepdims", 1}, {"select_last_index", 0}},
                   .infer = InferArgExtreme,
                   .cost = CostOfReduction});
  }
  ops.push_back({.name = "CumSum",
                 .inputs = {2},
                 .attrs = {{"exclusive", 0}, {"reverse", 0}},
                 .static_inputs = {1},
                 .infer = InferCumSum});
  ops.push_back(GlobalPool("GlobalAveragePool", "ReduceMean"));
  ops.push_back(GlobalPool("GlobalMaxPool", "ReduceMax"));
}

}  // namespace plait
