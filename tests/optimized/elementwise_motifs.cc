#include <numbers>

#include "tests/optimized/motifs.h"
#include "tests/optimized/random_graph.h"

namespace plait::motif {
namespace {

// A value that broadcasts with `x`, and that sometimes widens it.
Var Beside(Sketch& s, const Var& x) {
  Shape shape = x.shape();
  if (s.OneIn(3))
    return s.OneIn(3) ? ViaTranspose(s, s.Data(x.value.type())) : s.Operand(x.value.type());
  for (int64_t& size : shape) {
    if (size == 1 && s.OneIn(10)) {
      size = 2;
    } else if (s.OneIn(2)) {
      size = 1;
    }
  }
  if (s.OneIn(2)) shape.erase(shape.begin(), shape.begin() + s.Between(0, x.rank()));
  if (s.OneIn(20)) shape.insert(shape.begin(), x.rank() + 1 - shape.size(), 1);
  return s.Operand({x.dtype(), shape});
}

// One number for each position along `axis`.
Var Along(Sketch& s, const Var& x, int axis) {
  Shape shape(x.rank() - axis, 1);
  shape[0] = x.shape()[axis];
  return s.Operand({x.dtype(), shape});
}

Var EitherWayRound(Sketch& s, std::string_view type, const Var& a, const Var& b) {
  return s.OneIn(2) ? s.Apply(type, {a, b}) : s.Apply(type, {b, a});
}

Var Clip(Sketch& s, const Var& x) {
  const auto bound = [&](float least, float most) {
    if (s.OneIn(4)) return Var();
    return s.OneIn(8) ? s.Operand({x.dtype(), {}})
                      : s.Constant(s.Uniform({x.dtype(), {}}, least, most));
  };
  return s.Apply("Clip", {x, bound(-1, 0.5), bound(0, 2)});
}

}  // namespace

Var Activation(Sketch& s, Var x) {
  switch (s.Below(12)) {
    case 0:
      return Clip(s, x);
    case 1:
      return s.Apply("PRelu", {x, Beside(s, x)});
    case 2:
      return s.Apply("Pow", {x, s.Number(s.Of({2.0F, 3.0F, 4.0F}))});
    case 3:
      return s.Apply("Gelu", {x}, {{"approximate", s.Of({"none", "tanh"})}});
    case 4:
    case 5:
      if (!s.OneIn(4)) x = s.Apply("Add", {s.Apply("Abs", {x}), s.Number(0.5)});
      return s.Apply(s.Of({"Sqrt", "Log", "Reciprocal"}), {x});
    default:
      return s.Apply(s.Of({"Relu",     "Neg", "Abs",       "Floor", "Ceil",      "Exp",   "Tanh",
                           "Sigmoid",  "Erf", "LeakyRelu", "Elu",   "HardSwish", "Swish", "Mish",
                           "Softsign", "Sin", "Cos",       "Atan",  "Round",     "Sign"}),
                     {x});
  }
}

Var Arithmetic(Sketch& s, Var x) {
  if (s.OneIn(10)) return s.Apply(s.Of({"Sum", "Max", "Min"}), {Beside(s, x), x, Beside(s, x)});
  const Var other = s.OneIn(6) ? Activation(s, x) : Beside(s, x);
  return EitherWayRound(s, s.Of({"Add", "Sub", "Mul", "Div", "Max", "Min"}), x, other);
}

Var Selection(Sketch& s, Var x) {
  const char* comparison = s.Of({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"});
  Var condition =
      s.OneIn(6) ? s.Apply("IsNaN", {x}) : EitherWayRound(s, comparison, x, Beside(s, x));
  if (s.OneIn(6)) condition = s.Apply("And", {condition, Beside(s, condition)});
  if (condition.dtype() != DType::kBool) condition = s.Operand({DType::kBool, x.shape()});
  const Var other = s.OneIn(2) ? Activation(s, x) : Beside(s, x);
  return s.OneIn(2) ? s.Apply("Where", {condition, x, other})
                    : s.Apply("Where", {condition, other, x});
}

// More instructions and inputs than one region holds.
Var LongChain(Sketch& s, Var x) {
  if (x.value.elements() > 5000) return x;
  for (int i = 0; i < 24; ++i) {
    x = s.OneIn(4) ? Activation(s, x) : EitherWayRound(s, "Sub", x, s.Operand(x.value.type()));
  }
  return x;
}

Var SpelledGelu(Sketch& s, Var x) {
  const int64_t miss = s.Below(12);
  const auto number = [&](int which, float value) {
    const Shape shape(s.OneIn(4) ? s.Between(0, x.rank() + 1) : 0, 1);
    return s.Constant(Tensor::Of<float>(shape, {which == miss ? value * 1.01F : value}));
  };
  const Var argument = miss == 3 ? s.Operand(x.value.type()) : x;
  const Var scaled = s.OneIn(2)
                         ? s.Apply("Div", {argument, number(0, std::numbers::sqrt2)})
                         : EitherWayRound(s, "Mul", argument, number(0, 1 / std::numbers::sqrt2));
  const Var gate = EitherWayRound(s, "Add", s.Apply("Erf", {scaled}), number(1, 1));
  const Var factors[] = {x, gate, number(2, 0.5)};
  const Shape order = s.Permutation(3);
  return EitherWayRound(s, "Mul", s.Apply("Mul", {factors[order[0]], factors[order[1]]}),
                        factors[order[2]]);
}

Var Redundancy(Sketch& s, Var x) {
  const Var first = s.Apply("Max", {x, s.Number(-1)});
  const Var second = s.Apply("Max", {x, s.Number(-1)}, {}, kRepeated);
  const Var different = s.Apply("Max", {x, s.Number(1)});
  const Var constant = s.Apply("Neg", {s.Constant(s.Data(x.value.type()))}, {}, kFoldable);
  return s.Apply("Sum", {first, s.Apply("Identity", {second}), different, constant});
}

Var Cast(Sketch& s, Var x) {
  const DType to =
      s.Of({DType::kFloat64, DType::kFloat64, DType::kFloat16, DType::kBFloat16, DType::kInt32,
            DType::kInt64, DType::kInt8, DType::kBool, DType::kFloat32});
  if (s.OneIn(4)) return s.Apply("CastLike", {x, s.Operand({to, {1}})});
  return s.Apply("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

Var Epilogue(Sketch& s, Var x) {
  if (x.rank() > 1 && s.OneIn(3))
    x = EitherWayRound(s, "Add", x, Along(s, x, s.Of({1, x.rank() - 1})));
  if (s.OneIn(3)) x = EitherWayRound(s, "Add", x, Beside(s, x));
  if (s.OneIn(4)) x = s.Apply("Relu", {x});
  if (s.OneIn(4)) x = Clip(s, x);
  while (s.OneIn(3))
    x = s.Of({Activation, Activation, Arithmetic, Arithmetic, Selection, SpelledGelu})(s, x);
  return s.OneIn(40) ? LongChain(s, x) : x;
}

}  // namespace plait::motif
