// Ops that combine the elements along some axes.

#include <algorithm>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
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

// A reduction, with its result and that result's gradient in the rank of its input.
struct Reduced {
  explicit Reduced(Backward& g) : b(g.b), x(g.x()), type(g.op.type(0)), axes(*ReducedAxes(g.op)) {
    const Shape kept = ReduceShape(type.shape, axes, true);
    y = b.Reshape(g.y(), kept);
    dy = b.Reshape(g.dy(), kept);
    count = type.elements() / NumElements(kept);
  }

  Value Again(std::string_view reduction, Value values) const {
    return b.Op(reduction, {values, b.IntList(axes)}, {{"noop_with_empty_axes", 1}});
  }
  Value Spread(Value values) const { return b.Op("Expand", {values, b.IntList(type.shape)}); }
  Value Choose(Value condition, double yes, Value no) const {
    return b.Op("Where", {condition, b.ScalarLike(yes, x), no});
  }
  Value OneIf(Value condition) const { return Choose(condition, 1, b.ScalarLike(0, x)); }

  OpBuilder& b;
  Value x, y, dy;
  TensorType type;
  Shape axes;
  int64_t count;
};

Value SumGradient(const Reduced& r) { return r.Spread(r.dy); }

Value MeanGradient(const Reduced& r) {
  const Value share = r.b.With("Div", r.b.Cast(r.dy, Widened(r.type.dtype)), r.count);
  return r.Spread(r.b.Cast(share, r.type.dtype));
}

// Ties share it evenly.
Value PeakGradient(const Reduced& r) {
  const Value hits = r.OneIf(r.b.Op("Equal", {r.x, r.y}));
  return r.b.Op("Mul", {hits, r.b.Op("Div", {r.dy, r.Again("ReduceSum", hits)})});
}

// The product of the other elements, which is not 0 only if none of those is.
Value ProductGradient(const Reduced& r) {
  OpBuilder& b = r.b;
  const Value zero = b.With("Equal", r.x, 0);
  const Value factors = r.Choose(zero, 1, r.x);
  const Value others = b.Op("Div", {r.Again("ReduceProd", factors), factors});
  const Value spoilt = b.Op("Greater", {r.Again("ReduceSum", r.OneIf(zero)), r.OneIf(zero)});
  return b.Op("Mul", {r.dy, r.Choose(spoilt, 0, others)});
}

OpDef WithShapeRule(OpDef def, DTypeClass allowed) {
  def.infer = [allowed](const OpContext& op) -> absl::StatusOr<Types> {
    RETURN_IF_ERROR(CheckDType(op, 0, allowed));
    ASSIGN_OR_RETURN(const Shape axes, ReducedAxes(op));
    return Types{{op.dtype(0), ReduceShape(op.shape(0), axes, op.attrs.Int("keepdims") != 0)}};
  };
  def.cost = CostOfReduction;
  return def;
}

OpDef Primitive(std::string_view name, DTypeClass allowed, Value (*gradient)(const Reduced&),
                int since = 18) {
  OpDef def = WithShapeRule(Signature(name, since), allowed);
  def.gradient = [gradient](Backward& g) { return Values{gradient(Reduced(g))}; };
  return def;
}

using ReductionFormula = Value (*)(OpBuilder&, Value x, const OpCall&);

// A formula over the reals: integers go through float64, and the 16-bit floats through float32.
OpDef RealComposite(std::string_view name, ReductionFormula formula) {
  OpDef def = WithShapeRule(Signature(name, 18), kNumbers);
  def.decompose = [formula](OpBuilder& b, const OpContext& op, const OpCall& call) {
    const DType real = IsFloat(op.dtype(0)) ? Widened(op.dtype(0)) : DType::kFloat64;
    return Values{b.Cast(formula(b, b.Cast(call.input(0), real), call), op.dtype(0))};
  };
  return def;
}

OpDef Shorthand(std::string_view name, ReductionFormula formula) {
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
  const Value shift =
      b.Op("plait.StopGradient", {b.Op("Where", {infinite, b.ScalarLike(0, x), peak})});
  const Value log = b.Op("Log", {Sum(b, b.Op("Exp", {b.Op("Sub", {x, shift})}), call)});
  return b.Op("Add", {log, Sum(b, shift, call)});
}

absl::StatusOr<Types> InferArgExtreme(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  ASSIGN_OR_RETURN(const int64_t axis, AxisOf(op));
  if (op.shape(0)[axis] == 0) return Invalid("axis ", axis, " is empty: ", op.Describe(0));
  return Types{{DType::kInt64, ReduceShape(op.shape(0), {axis}, op.attrs.Int("keepdims") != 0)}};
}

absl::StatusOr<Types> InferCumulative(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  RETURN_IF_ERROR(CheckScalar(op, 1, kIndices));
  RETURN_IF_ERROR(ListedAxes(op, 1, {}).status());
  return Types{op.type(0)};
}

// For each input element, the sum of `terms` over the results that it went into.
Value SumOverUses(Backward& g, Value terms) {
  const int64_t reverse = g.op.attrs.Int("reverse") == 0 ? 1 : 0;
  return g.b.Op("CumSum", {terms, g.x(1)}, g.op.attrs.With({{"reverse", reverse}}));
}

Values CumSumGradient(Backward& g) { return {SumOverUses(g, g.dy())}; }

// A zero has a part only in the products of which it is the one zero.
Values CumProdGradient(Backward& g) {
  OpBuilder& b = g.b;
  const Value is_zero = b.With("Equal", g.x(), 0);
  const Value zero = b.Cast(is_zero, g.op.dtype(0));
  const Value factors = b.Op("Add", {g.x(), zero});
  const Value alone = b.With("Equal", b.Op("CumSum", {zero, g.x(1)}, g.op.attrs), 1);
  const Value others =
      b.Op("Where", {alone, b.Op("CumProd", {factors, g.x(1)}, g.op.attrs), b.ScalarLike(0, zero)});
  const auto total = [&](Value products) {
    return SumOverUses(g, b.Op("Mul", {g.dy(), products}));
  };
  return {b.Op("Where", {is_zero, total(others), b.Op("Div", {total(g.y()), factors})})};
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
  ops.push_back(Primitive("ReduceSum", kNumbers, SumGradient, 13));
  ops.push_back(Primitive("ReduceMean", kNumbers, MeanGradient));
  ops.push_back(Primitive("ReduceProd", kNumbers, ProductGradient));
  ops.push_back(Primitive("ReduceMax", kAnyDType, PeakGradient));
  ops.push_back(Primitive("ReduceMin", kAnyDType, PeakGradient));

  ops.push_back(Shorthand("ReduceSumSquare", SumSquare));
  ops.push_back(RealComposite("ReduceLogSumExp", LogSumExp));
  ops.push_back(Shorthand("ReduceL1", [](OpBuilder& b, Value x, const OpCall& call) {
    return Sum(b, b.Op("Abs", {x}), call);
  }));
  ops.push_back(RealComposite("ReduceL2", [](OpBuilder& b, Value x, const OpCall& call) {
    // The root has no slope at 0, where the norm's gradient is taken to be 0.
    const Value squares = SumSquare(b, x, call);
    const Value flat = b.Op("plait.StopGradient", {squares});
    return b.Op("Sqrt", {b.Op("Where", {b.With("Equal", squares, 0), flat, squares})});
  }));
  ops.push_back(RealComposite("ReduceLogSum", [](OpBuilder& b, Value x, const OpCall& call) {
    return b.Op("Log", {Sum(b, x, call)});
  }));

  for (std::string_view name : {"ArgMax", "ArgMin"}) {
    ops.push_back({.name = name,
                   .attrs = {{"axis", 0}, {"keepdims", 1}, {"select_last_index", 0}},
                   .infer = InferArgExtreme,
                   .stops_gradient = true,
                   .cost = CostOfReduction});
  }
  for (std::string_view name : {"CumSum", "CumProd"}) {
    ops.push_back({.name = name,
                   .inputs = {2},
                   .attrs = {{"exclusive", 0}, {"reverse", 0}},
                   .static_inputs = {1},
                   .infer = InferCumulative,
                   .gradient = name == "CumSum" ? CumSumGradient : CumProdGradient});
  }
  ops.push_back(GlobalPool("GlobalAveragePool", "ReduceMean"));
  ops.push_back(GlobalPool("GlobalMaxPool", "ReduceMax"));
}

}  // namespace plait
