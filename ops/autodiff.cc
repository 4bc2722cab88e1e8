// The ops with which a program asks for gradients. graph/passes/autodiff.cc replaces them.

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Types> InferGradient(const OpContext& op) {
  const int first_x = op.num_inputs() - op.num_outputs;
  if (first_x != 1 && (first_x < 2 || first_x % 2 != 0)) {
    return Invalid("expected a result, or pairs of a result and its gradient, and then one input ",
                   "for each of the ", op.num_outputs, " outputs, but there are ", op.num_inputs());
  }
  Types types;
  for (int i = 0; i < op.num_inputs(); ++i) {
    RETURN_IF_ERROR(CheckDType(op, i, kFloats));
    if (i >= first_x) {
      types.push_back(op.type(i));
    } else if (i % 2 == 1) {
      RETURN_IF_ERROR(CheckSameType(op, i - 1, i));
    }
  }
  return types;
}

absl::StatusOr<Types> InferSame(const OpContext& op) { return Types{op.type(0)}; }

Values AsItIs(OpBuilder& /*b*/, const OpContext& /*op*/, const OpCall& call) { return call.inputs; }

OpDef Check(std::string_view name, DTypeClass allowed) {
  return {.name = name,
          .attrs = {{"message", ""}},
          .has_effect = true,
          .infer = [allowed](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(CheckDType(op, 0, allowed));
            return Types{{DType::kBool, {}}};
          }};
}

}  // namespace

void RegisterAutodiffOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "plait.Gradient",
                 .is_public = true,
                 .inputs = {2, kVariadic},
                 .outputs = {1, kVariadic},
                 .attrs = {{"check_finite", 1}},
                 .infer = InferGradient});
  ops.push_back({.name = "plait.StopGradient",
                 .is_public = true,
                 .infer = InferSame,
                 .decompose = AsItIs,
                 .stops_gradient = true});
  // Keeps a value that a gradient is asked for from being folded, or merged with one that equals
  // it.
  ops.push_back({.name = "plait.Watch",
                 .has_effect = true,
                 .infer = InferSame,
                 .decompose = AsItIs,
                 .gradient = [](Backward& g) { return g.gradients; }});

  // Each fails the run with `message`, unless every element is true, or is finite.
  ops.push_back(Check("plait.Require", kBools));
  ops.push_back(Check("plait.RequireFinite", kFloats));
}

}  // namespace plait
