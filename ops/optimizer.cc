// Optimizers, with PyTorch's meanings. Each works out a few factors from its numbers, in float64,
// and hands them to an op of update.h. Parameters with the same numbers come to share that work.

#include <functional>

#include "ops/families.h"
#include "ops/operands.h"

namespace plait {
namespace {

// Arithmetic on the numbers that follow an optimizer's gradient.
class Numbers {
 public:
  Numbers(OpBuilder& b, const OpCall& call) : b_(b), call_(call) {}

  // One that is left out is 1.
  Value operator[](int i) const {
    const Value input = call_.input(call_.num_outputs + 1 + i);
    return input == kNoValue ? Of(1) : b_.Cast(b_.Reshape(input, {1}), DType::kFloat64);
  }
  Value Of(double number) const { return b_.Constant(Tensor::Vector<double>({number})); }
  Value OneMinus(Value x) const { return b_.Op("Sub", {Of(1), x}); }

 private:
  OpBuilder& b_;
  const OpCall& call_;
};

// The factors, in the order of update.h.
using Factors = Values (*)(OpBuilder&, const OpContext&, const Numbers&);

Values AccumulateFactors(OpBuilder& /*b*/, const OpContext& /*op*/, const Numbers& n) {
  return {n[0], n.Of(0), n.Of(-1)};
}

Values SgdFactors(OpBuilder& /*b*/, const OpContext& /*op*/, const Numbers& n) {
  enum : uint8_t { kRate, kDecay, kScale };
  return {n[kScale], n[kDecay], n[kRate]};
}

// The first step sets the velocity to the gradient, with no dampening.
Values MomentumFactors(OpBuilder& b, const OpContext& op, const Numbers& n) {
  enum : uint8_t { kRate, kDecay, kStep, kMomentum, kDampening, kScale };
  const Value first = b.Op("LessOrEqual", {n[kStep], n.Of(1)});
  const bool nesterov = op.attrs.Int("nesterov") != 0;
  return {n[kScale],
          n[kDecay],
          n[kRate],
          b.Op("Where", {first, n.Of(0), n[kMomentum]}),
          b.Op("Where", {first, n.Of(1), n.OneMinus(n[kDampening])}),
          n.Of(nesterov ? 1 : 0),
          nesterov ? n[kMomentum] : n.Of(1)};
}

template <bool kDecoupled>
Values AdamFactors(OpBuilder& b, const OpContext& op, const Numbers& n) {
  enum : uint8_t { kRate, kDecay, kStep, kBeta1, kBeta2, kEpsilon, kScale };
  const auto bias = [&](int beta) { return n.OneMinus(b.Op("Pow", {n[beta], n[kStep]})); };
  const Value positive = b.With("Greater", b.Cast(n[kEpsilon], Widened(op.dtype(0))), 0);
  b.Op("plait.Require", {positive}, {{"message", "epsilon must be above 0"}});
  return {n[kScale],
          kDecoupled ? n.Of(0) : n[kDecay],
          b.Op("Div", {n[kRate], bias(kBeta1)}),
          kDecoupled ? n.OneMinus(b.Op("Mul", {n[kRate], n[kDecay]})) : n.Of(1),
          n.OneMinus(n[kBeta1]),
          n[kBeta2],
          n.OneMinus(n[kBeta2]),
          b.Op("Reciprocal", {b.Op("Sqrt", {bias(kBeta2)})}),
          n[kEpsilon]};
}

absl::StatusOr<Types> InferOptimizer(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  for (int i = 1; i < op.num_inputs(); ++i) {
    RETURN_IF_ERROR(i <= op.num_outputs ? CheckSameType(op, 0, i) : CheckScalar(op, i, kAnyDType));
  }
  return Types(op.num_outputs, op.type(0));
}

Values DecomposeOptimizer(std::string_view type, Factors factors, OpBuilder& b, const OpContext& op,
                          const OpCall& call) {
  const Value list = b.Op("Concat", factors(b, op, Numbers(b, call)), {{"axis", 0}});
  Values inputs(call.inputs.begin(), call.inputs.begin() + op.num_outputs + 1);
  if (op.attrs.Int("check_finite") != 0) {
    b.Op("plait.RequireFinite", {inputs.back()}, {{"message", "its gradient is not finite"}});
  }
  inputs.push_back(b.Cast(list, Widened(op.dtype(0))));
  b.Op("plait.RequireFinite", {inputs.back()},
       {{"message", "the learning rate, or another of the optimizer's numbers, is out of range"}});
  return b.Emit(type, {inputs, {}, op.num_outputs});
}

OpDef Optimizer(std::string_view name, int updated, Arity numbers, std::string_view type,
                Factors factors, const Attributes& attrs = {}) {
  return {.name = name,
          .is_public = true,
          .inputs = {updated + 1 + numbers.min, updated + 1 + numbers.max},
          .outputs = {updated},
          .attrs = attrs.With({{"check_finite", 1}}),
          .infer = InferOptimizer,
          .decompose = std::bind_front(DecomposeOptimizer, type, factors)};
}

absl::StatusOr<Types> InferGlobalNorm(const OpContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) RETURN_IF_ERROR(CheckDType(op, i, kFloats));
  return Types{{DType::kFloat64, {}}};
}

Values DecomposeGlobalNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  Values squares;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Value x = b.Cast(call.input(i), Widened(op.dtype(i)));
    const Value sum = b.Op("ReduceSum", {b.Op("Mul", {x, x})});
    squares.push_back(b.Cast(b.Reshape(sum, {1}), DType::kFloat64));
  }
  const Value all = b.Op("Concat", squares, {{"axis", 0}});
  return {b.Op("Sqrt", {b.Op("ReduceSum", {all}, {{"keepdims", 0}})})};
}

}  // namespace

void RegisterOptimizerOps(std::vector<OpDef>& ops) {
  ops.push_back(Optimizer("plait.Accumulate", 1, {1}, "plait.SgdUpdate", AccumulateFactors));
  ops.push_back(Optimizer("plait.Sgd", 1, {2, 3}, "plait.SgdUpdate", SgdFactors));
  ops.push_back(Optimizer("plait.Momentum", 2, {5, 6}, "plait.MomentumUpdate", MomentumFactors,
                          {{"nesterov", 0}}));
  ops.push_back(Optimizer("plait.Adam", 3, {6, 7}, "plait.AdamUpdate", AdamFactors<false>));
  ops.push_back(Optimizer("plait.AdamW", 3, {6, 7}, "plait.AdamUpdate", AdamFactors<true>));
  ops.push_back({.name = "plait.GlobalNorm",
                 .is_public = true,
                 .inputs = {1, kVariadic},
                 .infer = InferGlobalNorm,
                 .decompose = DecomposeGlobalNorm});
}

}  // namespace plait
