// Activations that are formulas over the elementwise primitives.

#include <cmath>
#include <numbers>
#include <utility>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

// `x` wherever it is positive, and `replacement` elsewhere.
Value UnlessPositive(OpBuilder& b, Value x, Value replacement) {
  return b.Op("Where", {b.With("Greater", x, 0), x, replacement});
}

// An exponential that overflowed would spoil the gradient, even where it is not chosen.
Value Elu(OpBuilder& b, Value x, double alpha, double width = 1) {
  Value negative = b.Op("Where", {b.With("Greater", x, 0), b.ScalarLike(0, x), x});
  if (width != 1) negative = b.With("Div", negative, width);
  return UnlessPositive(b, x, b.With("Mul", b.With("Sub", b.Op("Exp", {negative}), 1), alpha));
}

Value HardSigmoid(OpBuilder& b, Value x, double alpha, double beta) {
  const Value line = b.With("Add", b.With("Mul", x, alpha), beta);
  return b.With("Min", b.With("Max", line, 0), 1);
}

using Formula = Value (*)(OpBuilder&, Value x, const Attributes&);

OpDef Define(std::string_view name, Attributes attrs, Formula formula) {
  return {.name = name,
          .attrs = std::move(attrs),
          .expand = [formula](OpBuilder& b, const OpCall& call) {
            return Values{formula(b, call.input(0), call.attrs)};
          }};
}

Values ExpandPRelu(OpBuilder& b, const OpCall& call) {
  return {UnlessPositive(b, call.input(0), b.Op("Mul", call.inputs))};
}

absl::StatusOr<Types> InferClip(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  TensorType type = op.type(0);
  for (int i : {1, 2}) {
    if (!op.has_input(i)) continue;
    RETURN_IF_ERROR(CheckSameDType(op, 0, i));
    const std::optional<Shape> shape = BroadcastShapes(type.shape, op.shape(i));
    if (!shape) return Invalid("shapes do not broadcast: ", op.Describe(0), ", ", op.Describe(i));
    type.shape = *shape;
  }
  return Types{std::move(type)};
}

Values DecomposeClip(OpBuilder& b, const OpContext& /*op*/, const OpCall& call) {
  Value x = call.input(0);
  if (call.input(1) != kNoValue) x = b.Op("Max", {x, call.input(1)});
  if (call.input(2) != kNoValue) x = b.Op("Min", {x, call.input(2)});
  return {x};
}

// A result that equals a bound owes it all to that bound, as with Relu. The input is not needed.
Values ClipGradient(Backward& g) {
  const Value zero = g.b.ScalarLike(0, g.dy());
  Values gradients = {g.dy(), kNoValue, kNoValue};
  for (int i : {2, 1, 0}) {
    if (!g.op.has_input(i)) continue;
    if (i > 0) {
      const Value held = g.b.Op("Equal", {g.y(), g.x(i)});
      gradients[i] = g.b.Op("Where", {held, gradients[0], zero});
      gradients[0] = g.b.Op("Where", {held, zero, gradients[0]});
    }
    gradients[i] = SumToShape(g.b, gradients[i], g.op.output().shape, g.op.shape(i));
  }
  return gradients;
}

absl::StatusOr<Types> InferShrink(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kNumbers));
  return Types{op.type(0)};
}

// An integer type may hold neither `lambd` nor a negative `bias`.
Values DecomposeShrink(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value x = call.input(0);
  const Value real = IsFloat(op.dtype(0)) ? x : b.Cast(x, DType::kFloat64);
  const auto plus = [&](float number) {
    return b.With(number < 0 ? "Sub" : "Add", x, std::abs(number));
  };
  const float lambd = op.attrs.Float("lambd");
  const float bias = op.attrs.Float("bias");
  const Value upper =
      b.Op("Where", {b.With("Greater", real, lambd), plus(-bias), b.ScalarLike(0, x)});
  return {b.Op("Where", {b.With("Less", real, -lambd), plus(bias), upper})};
}

absl::StatusOr<Types> InferGelu(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "approximate", {"none", "tanh"}));
  return Types{op.type(0)};
}

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

bool IsApproximate(const OpContext& op) { return op.attrs.String("approximate") == "tanh"; }

// Gelu is `x * (1 + gate) / 2`.
Value GeluGate(OpBuilder& b, const OpContext& op, Value x) {
  if (!IsApproximate(op)) return b.Op("Erf", {b.With("Mul", x, 1 / std::numbers::sqrt2)});
  const Value cube = b.Op("Mul", {b.Op("Mul", {x, x}), x});
  const Value cubic = b.Op("Add", {x, b.With("Mul", cube, kGeluCubic)});
  return b.Op("Tanh", {b.With("Mul", cubic, kGeluSlope)});
}

Values DecomposeGelu(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value gate = GeluGate(b, op, call.input(0));
  const Value half = b.With("Mul", call.input(0), 0.5);
  return {b.Op("Mul", {half, b.With("Add", gate, 1)})};
}

Values GeluGradient(Backward& g) {
  OpBuilder& b = g.b;
  const Value x = b.Cast(g.x(), Widened(g.op.dtype(0)));
  const Value gate = GeluGate(b, g.op, x);
  const Value square = b.Op("Mul", {x, x});
  Value rise = kNoValue;  // The gate's slope, over kGeluSlope.
  if (IsApproximate(g.op)) {
    const Value flat = b.Op("Sub", {b.ScalarLike(1, gate), b.Op("Mul", {gate, gate})});
    rise = b.Op("Mul", {flat, b.With("Add", b.With("Mul", square, 3 * kGeluCubic), 1)});
  } else {
    rise = b.Op("Exp", {b.With("Mul", square, -0.5)});
  }
  const Value twice =
      b.Op("Add", {b.With("Add", gate, 1), b.Op("Mul", {b.With("Mul", x, kGeluSlope), rise})});
  return {b.Op("Mul", {g.dy(), b.Cast(b.With("Mul", twice, 0.5), g.op.dtype(0))})};
}

}  // namespace

void RegisterActivationOps(std::vector<OpDef>& ops) {
  const auto define = [&](std::string_view name, Attributes attrs, Formula formula) {
    ops.push_back(Define(name, std::move(attrs), formula));
  };
  define("LeakyRelu", {{"alpha", 0.01F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return UnlessPositive(b, x, b.With("Mul", x, attrs.Float("alpha")));
  });
  define("Elu", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return Elu(b, x, attrs.Float("alpha"));
  });
  define("Selu", {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
         [](OpBuilder& b, Value x, const Attributes& attrs) {
           return b.With("Mul", Elu(b, x, attrs.Float("alpha")), attrs.Float("gamma"));
         });
  define("Celu", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return Elu(b, x, attrs.Float("alpha"), attrs.Float("alpha"));
  });
  define("ThresholdedRelu", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return b.Op("Where", {b.With("Greater", x, attrs.Float("alpha")), x, b.ScalarLike(0, x)});
  });
  define("Softsign", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Div", {x, b.With("Add", b.Op("Abs", {x}), 1)});
  });
  define("HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}},
         [](OpBuilder& b, Value x, const Attributes& attrs) {
           return HardSigmoid(b, x, attrs.Float("alpha"), attrs.Float("beta"));
         });
  define("HardSwish", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Mul", {x, HardSigmoid(b, x, 1.0 / 6, 0.5)});
  });
  define("Swish", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return b.Op("Mul", {x, b.Op("Sigmoid", {b.With("Mul", x, attrs.Float("alpha"))})});
  });
  define("Mish", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Mul", {x, b.Op("Tanh", {b.Op("Softplus", {x})})});
  });

  ops.push_back({.name = "PRelu", .inputs = {2}, .expand = ExpandPRelu});
  ops.push_back({.name = "Clip",
                 .inputs = {1, 3},
                 .since = 11,
                 .upgrade = MoveAttrsToInputs("Clip", {{"min", 0.0F}, {"max", 0.0F}}),
                 .infer = InferClip,
                 .decompose = DecomposeClip,
                 .gradient = ClipGradient});
  ops.push_back({.name = "Shrink",
                 .attrs = {{"bias", 0.0F}, {"lambd", 0.5F}},
                 .infer = InferShrink,
                 .decompose = DecomposeShrink});
  ops.push_back({.name = "Gelu",
                 .attrs = {{"approximate", "none"}},
                 .elementwise = true,
                 .infer = InferGelu,
                 .decompose = DecomposeGelu,
                 .gradient = GeluGradient});
}

}  // namespace plait
