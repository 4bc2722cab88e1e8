// Arithmetic, comparisons and logic, with NumPy's broadcasting.

#include <numbers>
#include <utility>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Types> Broadcast(const OpContext& op, DType dtype) {
  Shape shape = op.shape(0);
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (op.shape(i) == shape) continue;
    std::optional<Shape> wider = BroadcastShapes(shape, op.shape(i));
    if (!wider) {
      int other = 0;
      while (BroadcastShapes(op.shape(other), op.shape(i))) ++other;
      return Invalid("shapes do not broadcast: ", op.Describe(other), ", ", op.Describe(i));
    }
    shape = *std::move(wider);
  }
  return Types{{dtype, std::move(shape)}};
}

using GradientRule = Values (*)(Backward&);

Value Times(Backward& g, Value factor) { return g.b.Op("Mul", {g.dy(), factor}); }
Value Over(Backward& g, Value divisor) { return g.b.Op("Div", {g.dy(), divisor}); }
Value Minus(Backward& g, Value x) { return g.b.Op("Neg", {x}); }
Value Squared(Backward& g, Value x) { return g.b.Op("Mul", {x, x}); }
Value OneMinus(Backward& g, Value x) { return g.b.Op("Sub", {g.b.ScalarLike(1, x), x}); }

// 1 - x², without its cancellation near 1 and -1.
Value OneMinusSquare(Backward& g) {
  return g.b.Op("Mul", {OneMinus(g, g.x()), g.b.With("Add", g.x(), 1)});
}
Value OnePlusSquare(Backward& g, Value x) { return g.b.With("Add", Squared(g, x), 1); }
Value OverRoot(Backward& g, Value x) { return Over(g, g.b.Op("Sqrt", {x})); }

// `x` where `condition` holds, and otherwise 0.
Value Only(Backward& g, Value condition, Value x) {
  return g.b.Op("Where", {condition, x, g.b.ScalarLike(0, x)});
}
Value Unless(Backward& g, Value condition, Value x) {
  return g.b.Op("Where", {condition, g.b.ScalarLike(0, x), x});
}

Values DivGradient(Backward& g) {
  const Value quotient = Over(g, g.x(1));
  return {quotient, Minus(g, g.b.Op("Mul", {quotient, g.y()}))};
}

// Ties share it evenly.
Values ExtremeGradient(Backward& g) {
  Values hits;
  for (Value x : g.inputs) {
    hits.push_back(Only(g, g.b.Op("Equal", {x, g.y()}), g.b.ScalarLike(1, x)));
  }
  const Value share = Over(g, g.b.Op("Sum", hits));
  for (Value& hit : hits) hit = g.b.Op("Mul", {hit, share});
  return hits;
}

Values AbsGradient(Backward& g) {
  const Value if_positive = Only(g, g.b.With("Greater", g.x(), 0), g.dy());
  return {g.b.Op("Where", {g.b.With("Less", g.x(), 0), Minus(g, g.dy()), if_positive})};
}

Values ErfGradient(Backward& g) {
  const Value bell = g.b.Op("Exp", {Minus(g, Squared(g, g.x()))});
  return {Times(g, g.b.With("Mul", bell, 2 * std::numbers::inv_sqrtpi))};
}

// Ops whose inputs share one dtype. One with no `gradient` is flat wherever it is continuous.
struct Uniform {
  std::string_view name;
  Arity inputs;
  DTypeClass allowed;
  GradientRule gradient = nullptr;
};

#define PLAIT_RULE(...) [](Backward& g) -> Values { return {__VA_ARGS__}; }
constexpr Uniform kArithmetic[] = {
    {"Add", {2}, kNumbers, PLAIT_RULE(g.dy(), g.dy())},
    {"Sub", {2}, kNumbers, PLAIT_RULE(g.dy(), Minus(g, g.dy()))},
    {"Mul", {2}, kNumbers, PLAIT_RULE(Times(g, g.x(1)), Times(g, g.x(0)))},
    {"Div", {2}, kNumbers, DivGradient},
    {"Max", {1, kVariadic}, kNumbers, ExtremeGradient},
    {"Min", {1, kVariadic}, kNumbers, ExtremeGradient},
    {"Neg", {1}, kNumbers, PLAIT_RULE(Minus(g, g.dy()))},
    {"Abs", {1}, kNumbers, AbsGradient},
    {"Sign", {1}, kNumbers},
    {"Relu", {1}, kNumbers, PLAIT_RULE(Unless(g, g.b.With("LessOrEqual", g.y(), 0), g.dy()))},
    {"Sqrt", {1}, kFloats, PLAIT_RULE(Over(g, g.b.With("Mul", g.y(), 2)))},
    {"Reciprocal", {1}, kFloats, PLAIT_RULE(Minus(g, Times(g, Squared(g, g.y()))))},
    {"Exp", {1}, kFloats, PLAIT_RULE(Times(g, g.y()))},
    {"Log", {1}, kFloats, PLAIT_RULE(Over(g, g.x()))},
    {"Tanh", {1}, kFloats, PLAIT_RULE(Times(g, OneMinus(g, Squared(g, g.y()))))},
    {"Sigmoid", {1}, kFloats, PLAIT_RULE(Times(g, g.b.Op("Mul", {g.y(), OneMinus(g, g.y())})))},
    {"Erf", {1}, kFloats, ErfGradient},
    {"Floor", {1}, kFloats},
    {"Ceil", {1}, kFloats},
    {"Round", {1}, kFloats},
    {"Sin", {1}, kFloats, PLAIT_RULE(Times(g, g.b.Op("Cos", {g.x()})))},
    {"Cos", {1}, kFloats, PLAIT_RULE(Minus(g, Times(g, g.b.Op("Sin", {g.x()}))))},
    {"Softplus", {1}, kFloats, PLAIT_RULE(Times(g, g.b.Op("Sigmoid", {g.x()})))},
    {"Tan", {1}, kFloats, PLAIT_RULE(Times(g, OnePlusSquare(g, g.y())))},
    {"Asin", {1}, kFloats, PLAIT_RULE(OverRoot(g, OneMinusSquare(g)))},
    {"Acos", {1}, kFloats, PLAIT_RULE(Minus(g, OverRoot(g, OneMinusSquare(g))))},
    {"Atan", {1}, kFloats, PLAIT_RULE(Over(g, OnePlusSquare(g, g.x())))},
    {"Sinh", {1}, kFloats, PLAIT_RULE(Times(g, g.b.Op("Cosh", {g.x()})))},
    {"Cosh", {1}, kFloats, PLAIT_RULE(Times(g, g.b.Op("Sinh", {g.x()})))},
    {"Asinh", {1}, kFloats, PLAIT_RULE(Over(g, g.b.Op("Cosh", {g.y()})))},
    {"Acosh", {1}, kFloats, PLAIT_RULE(Over(g, g.b.Op("Sinh", {g.y()})))},
    {"Atanh", {1}, kFloats, PLAIT_RULE(Over(g, OneMinusSquare(g)))},
    {"BitwiseAnd", {2}, kIntegers},
    {"BitwiseOr", {2}, kIntegers},
    {"BitwiseXor", {2}, kIntegers},
    {"BitwiseNot", {1}, kIntegers},
};
#undef PLAIT_RULE

// Those that give bool.
constexpr Uniform kPredicates[] = {
    {"IsNaN", {1}, kFloats},
    {"Less", {2}, kNumbers},
    {"LessOrEqual", {2}, kNumbers},
    {"Greater", {2}, kNumbers},
    {"GreaterOrEqual", {2}, kNumbers},
    {"And", {2}, kBools},
    {"Or", {2}, kBools},
    {"Xor", {2}, kBools},
    {"Not", {1}, kBools},
};

OpDef Define(Uniform row, bool gives_bool, Attributes attrs = {}) {
  return {.name = row.name,
          .inputs = row.inputs,
          .attrs = std::move(attrs),
          .elementwise = true,
          .infer = [row, gives_bool](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(CheckDTypes(op, row.allowed));
            return Broadcast(op, gives_bool ? DType::kBool : op.dtype(0));
          },
          .gradient = row.gradient,
          .stops_gradient = row.gradient == nullptr};
}

// Where the formulas would give 0 times infinity, the limits are 0.
Values PowGradient(Backward& g) {
  OpBuilder& b = g.b;
  const Value power = b.Cast(g.x(1), g.op.dtype(0));
  const Value slope = b.Op("Mul", {power, b.Op("Pow", {g.x(), b.With("Sub", power, 1)})});
  const Value growth = b.Op("Mul", {g.y(), b.Op("Log", {g.x()})});
  return {Times(g, Unless(g, b.With("Equal", power, 0), slope)),
          b.Cast(Times(g, Unless(g, b.With("Equal", g.x(), 0), growth)), g.op.dtype(1))};
}

Values ModGradient(Backward& g) {
  const Value wholes = g.b.Op("Div", {g.b.Op("Sub", {g.y(), g.x()}), g.x(1)});
  return {g.dy(), Times(g, g.b.Op("Round", {wholes}))};
}

Values WhereGradient(Backward& g) {
  return {kNoValue, Only(g, g.x(), g.dy()), Unless(g, g.x(), g.dy())};
}

absl::StatusOr<Types> InferPow(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  RETURN_IF_ERROR(CheckDType(op, 1, kNumbers));
  return Broadcast(op, op.dtype(0));
}

absl::StatusOr<Types> InferMod(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kNumbers));
  if (IsFloat(op.dtype(0)) && op.attrs.Int("fmod") == 0) {
    return Invalid("floating-point inputs need fmod=1: ", op.Describe(0));
  }
  return Broadcast(op, op.dtype(0));
}

absl::StatusOr<Types> InferEqual(const OpContext& op) {
  constexpr DTypeClass kAllowed = {[](DType t) { return IsPlain(t) || t == DType::kString; },
                                   "a plain type or str"};
  RETURN_IF_ERROR(CheckDTypes(op, kAllowed));
  return Broadcast(op, DType::kBool);
}

absl::StatusOr<Types> InferBitShift(const OpContext& op) {
  constexpr DTypeClass kAllowed = {
      [](DType t) {
        return IsInteger(t) && Visit(t, []<typename T>() { return std::is_unsigned_v<T>; });
      },
      "an unsigned integer type"};
  RETURN_IF_ERROR(CheckDTypes(op, kAllowed));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "direction", {"LEFT", "RIGHT"}));
  return Broadcast(op, op.dtype(0));
}

absl::StatusOr<Types> InferWhere(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kBools));
  RETURN_IF_ERROR(CheckSameDType(op, 1, 2));
  return Broadcast(op, op.dtype(1));
}

Value SumOf(OpBuilder& b, const Values& terms) {
  if (terms.size() == 1) return b.Op("Identity", terms);
  Value sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = b.Op("Add", {sum, terms[i]});
  return sum;
}

Values ExpandSum(OpBuilder& b, const OpCall& call) { return {SumOf(b, call.inputs)}; }

Values ExpandMean(OpBuilder& b, const OpCall& call) {
  const Value sum = SumOf(b, call.inputs);
  return {b.Op("Div", {sum, b.ScalarLike(static_cast<double>(call.inputs.size()), sum)})};
}

}  // namespace

void RegisterElementwiseOps(std::vector<OpDef>& ops) {
  for (const Uniform& row : kArithmetic) ops.push_back(Define(row, /*gives_bool=*/false));
  for (const Uniform& row : kPredicates) ops.push_back(Define(row, /*gives_bool=*/true));
  ops.push_back(Define({"IsInf", {1}, kFloats}, /*gives_bool=*/true,
                       {{"detect_negative", 1}, {"detect_positive", 1}}));
  ops.push_back({.name = "Pow",
                 .inputs = {2},
                 .elementwise = true,
                 .infer = InferPow,
                 .gradient = PowGradient});
  ops.push_back({.name = "Mod",
                 .inputs = {2},
                 .attrs = {{"fmod", 0}},
                 .elementwise = true,
                 .infer = InferMod,
                 .gradient = ModGradient});
  ops.push_back({.name = "BitShift",
                 .inputs = {2},
                 .attrs = {{"direction", ""}},
                 .required_attrs = {"direction"},
                 .elementwise = true,
                 .infer = InferBitShift});
  ops.push_back({.name = "Equal",
                 .inputs = {2},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferEqual,
                 .stops_gradient = true});
  ops.push_back({.name = "Where",
                 .inputs = {3},
                 .any_dtype = true,
                 .elementwise = true,
                 .infer = InferWhere,
                 .gradient = WhereGradient});

  ops.push_back({.name = "Sum", .inputs = {1, kVariadic}, .expand = ExpandSum});
  ops.push_back({.name = "Mean", .inputs = {1, kVariadic}, .expand = ExpandMean});
}

}  // namespace plait
