#include "ops/update.h"

#include <functional>

#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

// A value, for formulas to be written as such.
struct Term {
  friend Term operator+(Term x, Term y) { return x.Apply("Add", y); }
  friend Term operator-(Term x, Term y) { return x.Apply("Sub", y); }
  friend Term operator*(Term x, Term y) { return x.Apply("Mul", y); }
  friend Term operator/(Term x, Term y) { return x.Apply("Div", y); }
  Term Apply(std::string_view type, Term y) const { return {b, b->Op(type, {value, y.value})}; }
  Term Root() const { return {b, b->Op("Sqrt", {value})}; }

  OpBuilder* b;
  Value value;
};

using Terms = std::vector<Term>;
using Rule = Terms (*)(const Terms& updated, Term g, const Terms& f);

Terms SgdRule(const Terms& updated, Term g, const Terms& f) {
  return {updated[0] - f[update::kRate] * g};
}

Terms MomentumRule(const Terms& updated, Term g, const Terms& f) {
  using enum update::MomentumFactor;
  const Term velocity = f[kInertia] * updated[1] + f[kPush] * g;
  const Term direction = f[kOfGradient] * g + f[kOfVelocity] * velocity;
  return {updated[0] - f[update::kRate] * direction, velocity};
}

Terms AdamRule(const Terms& updated, Term g, const Terms& f) {
  using enum update::AdamFactor;
  const Term mean = updated[1] + f[kMeanGain] * (g - updated[1]);
  const Term square = f[kSquareKept] * updated[2] + f[kSquareGain] * g * g;
  const Term step = f[update::kRate] * mean / (f[kCorrection] * square.Root() + f[kEpsilon]);
  return {f[kKept] * updated[0] - step, mean, square};
}

Values DecomposeUpdate(Rule rule, OpBuilder& b, const OpContext& op, const OpCall& call) {
  const int first = op.num_outputs;
  const TensorType& factors = op.type(first + update::kFactors);
  const auto widened = [&](Value x) { return Term{&b, b.Cast(x, factors.dtype)}; };
  Terms updated;
  Terms f;
  for (int i = 0; i < first; ++i) updated.push_back(widened(call.input(i)));
  for (int64_t i = 0; i < factors.elements(); ++i) {
    const Value one =
        b.Op("Slice", {call.input(first + update::kFactors), b.IntList({i}), b.IntList({i + 1})});
    f.push_back({&b, b.Reshape(one, {})});
  }
  Value gradient = call.input(first + update::kGradient);
  if (const Value rows = call.input(first + update::kRows); rows != kNoValue) {
    gradient = b.Op("plait.SpreadRows", {rows, gradient}, {{"size", op.shape(0)[0]}});
  }
  const Term g = f[update::kScale] * widened(gradient) + f[update::kDecay] * updated[0];
  Values results;
  for (Term result : rule(updated, g, f)) results.push_back(b.Cast(result.value, op.dtype(0)));
  return results;
}

OpDef DefineUpdate(std::string_view name, int updated, Rule rule) {
  return {.name = name,
          .inputs = {updated + 2, updated + 3},
          .outputs = {updated},
          .updates = true,
          .infer = [](const OpContext& op) { return Types(op.num_outputs, op.type(0)); },
          .decompose = std::bind_front(DecomposeUpdate, rule),
          .cost =
              [](const OpContext& op) {
                return CostWithFlops(op, 16.0 * op.num_outputs * op.output().elements());
              }};
}

}  // namespace

void RegisterUpdateOps(std::vector<OpDef>& ops) {
  ops.push_back(DefineUpdate("plait.SgdUpdate", 1, SgdRule));
  ops.push_back(DefineUpdate("plait.MomentumUpdate", 2, MomentumRule));
  ops.push_back(DefineUpdate("plait.AdamUpdate", 3, AdamRule));
}

}  // namespace plait
