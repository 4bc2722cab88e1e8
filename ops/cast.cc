// Ops that change the dtype.

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

Values CastGradient(Backward& g) { return {g.b.Cast(g.dy(), g.op.dtype(0))}; }

absl::StatusOr<Types> InferCast(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType to, DTypeAttr(op, "to"));
  return Types{{to, op.shape(0)}};
}

absl::StatusOr<Types> InferCastLike(const OpContext& op) {
  return Types{{op.dtype(1), op.shape(0)}};
}

}  // namespace

void RegisterCastOps(std::vector<OpDef>& ops) {
  // These two concern only casts to the 8-bit floats, which are refused.
  const Attributes rounding = {{"round_mode", "up"}, {"saturate", 1}};
  ops.push_back({.name = "Cast",
                 .attrs = rounding.With({{"to", 0}}),
                 .required_attrs = {"to"},
                 .elementwise = true,
                 .infer = InferCast,
                 .gradient = CastGradient});
  ops.push_back({.name = "CastLike",
                 .inputs = {2},
                 .attrs = rounding,
                 .type_only_inputs = {1},
                 .infer = InferCastLike,
                 .gradient = CastGradient});
}

}  // namespace plait
