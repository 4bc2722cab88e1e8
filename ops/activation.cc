// Activations that are formulas over the elementwise primitives.

#include <cmath>
#include <numbers>
#include <utility>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

// `x op number`, with the number in the dtype of `x`.
Value With(OpBuilder& b, std::string_view op, Value x, double number) {
  return b.Op(op, {x, b.ScalarLike(number, x)});
}

// `x`, with `replacement` wherever it is negative.
Value IfNegative(OpBuilder& b, Value x, Value replacement) {
  return b.Op("Where", {With(b, "Less", x, 0), replacement, x});
}

Value Elu(OpBuilder& b, Value x, double alpha) {
  return IfNegative(b, x, With(b, "Mul", With(b, "Sub", b.Op("Exp", {x}), 1), alpha));
}

Value HardSigmoid(OpBuilder& b, Value x, double alpha, double beta) {
  const Value line = With(b, "Add", With(b, "Mul", x, alpha), beta);
  return With(b, "Min", With(b, "Max", line, 0), 1);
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
  return {IfNegative(b, call.input(0), b.Op("Mul", call.inputs))};
}

Values ExpandClip(OpBuilder& b, const OpCall& call) {
  Value x = call.input(0);
  if (call.inputs.size() == 1) return {b.Op("Identity", {x})};
  if (call.input(1) != kNoValue) x = b.Op("Max", {x, call.input(1)});
  if (call.input(2) != kNoValue) x = b.Op("Min", {x, call.input(2)});
  return {x};
}

absl::StatusOr<Types> InferGelu(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "approximate", {"none", "tanh"}));
  return Types{op.type(0)};
}

Values DecomposeGelu(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value x = call.input(0);
  Value gate = kNoValue;
  if (op.attrs.String("approximate") == "tanh") {
    const Value cube = b.Op("Mul", {b.Op("Mul", {x, x}), x});
    const Value cubic = b.Op("Add", {x, With(b, "Mul", cube, 0.044715)});
    gate = b.Op("Tanh", {With(b, "Mul", cubic, std::sqrt(2 / std::numbers::pi))});
  } else {
    gate = b.Op("Erf", {With(b, "Mul", x, 1 / std::numbers::sqrt2)});
  }
  const Value half = With(b, "Mul", x, 0.5);
  return {b.Op("Mul", {half, With(b, "Add", gate, 1)})};
}

}  // namespace

void RegisterActivationOps(std::vector<OpDef>& ops) {
  const auto define = [&](std::string_view name, Attributes attrs, Formula formula) {
    ops.push_back(Define(name, std::move(attrs), formula));
  };
  define("LeakyRelu", {{"alpha", 0.01F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return IfNegative(b, x, With(b, "Mul", x, attrs.Float("alpha")));
  });
  define("Elu", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return Elu(b, x, attrs.Float("alpha"));
  });
  define("Selu", {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
         [](OpBuilder& b, Value x, const Attributes& attrs) {
           return With(b, "Mul", Elu(b, x, attrs.Float("alpha")), attrs.Float("gamma"));
         });
  define("Softsign", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Div", {x, With(b, "Add", b.Op("Abs", {x}), 1)});
  });
  define("HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}},
         [](OpBuilder& b, Value x, const Attributes& attrs) {
           return HardSigmoid(b, x, attrs.Float("alpha"), attrs.Float("beta"));
         });
  define("HardSwish", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Mul", {x, HardSigmoid(b, x, 1.0 / 6, 0.5)});
  });
  define("Swish", {{"alpha", 1.0F}}, [](OpBuilder& b, Value x, const Attributes& attrs) {
    return b.Op("Mul", {x, b.Op("Sigmoid", {With(b, "Mul", x, attrs.Float("alpha"))})});
  });
  define("Mish", {}, [](OpBuilder& b, Value x, const Attributes&) {
    return b.Op("Mul", {x, b.Op("Tanh", {b.Op("Softplus", {x})})});
  });

  ops.push_back({.name = "PRelu", .inputs = {2}, .expand = ExpandPRelu});
  ops.push_back({.name = "Clip",
                 .inputs = {1, 3},
                 .since = 11,
                 .upgrade = MoveAttrsToInputs("Clip", {{"min", 0.0F}, {"max", 0.0F}}),
                 .expand = ExpandClip});
  ops.push_back({.name = "Gelu",
                 .attrs = {{"approximate", "none"}},
                 .elementwise = true,
                 .infer = InferGelu,
                 .decompose = DecomposeGelu});
}

}  // namespace plait
