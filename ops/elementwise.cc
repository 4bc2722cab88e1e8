// Arithmetic, comparisons, logic and casts, with NumPy's broadcasting.

#include <utility>

#include "ops/families.h"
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

// Ops whose inputs share one dtype.
struct Uniform {
  std::string_view name;
  Arity inputs;
  DTypeClass allowed;
  bool gives_bool = false;
};

constexpr Uniform kUniformOps[] = {
    {"Add", {2}, kNumbers},
    {"Sub", {2}, kNumbers},
    {"Mul", {2}, kNumbers},
    {"Div", {2}, kNumbers},
    {"Max", {1, kVariadic}, kNumbers},
    {"Min", {1, kVariadic}, kNumbers},
    {"Neg", {1}, kNumbers},
    {"Abs", {1}, kNumbers},
    {"Sign", {1}, kNumbers},
    {"Relu", {1}, kNumbers},
    {"Sqrt", {1}, kFloats},
    {"Reciprocal", {1}, kFloats},
    {"Exp", {1}, kFloats},
    {"Log", {1}, kFloats},
    {"Tanh", {1}, kFloats},
    {"Sigmoid", {1}, kFloats},
    {"Erf", {1}, kFloats},
    {"Floor", {1}, kFloats},
    {"Ceil", {1}, kFloats},
    {"Round", {1}, kFloats},
    {"Sin", {1}, kFloats},
    {"Cos", {1}, kFloats},
    {"Softplus", {1}, kFloats},
    {"IsNaN", {1}, kFloats, true},
    {"Equal", {2}, kAnyDType, true},
    {"Less", {2}, kNumbers, true},
    {"LessOrEqual", {2}, kNumbers, true},
    {"Greater", {2}, kNumbers, true},
    {"GreaterOrEqual", {2}, kNumbers, true},
    {"And", {2}, kBools},
    {"Or", {2}, kBools},
    {"Xor", {2}, kBools},
    {"Not", {1}, kBools},
};

OpDef Define(Uniform row, Attributes attrs = {}) {
  return {.name = row.name,
          .inputs = row.inputs,
          .attrs = std::move(attrs),
          .elementwise = true,
          .infer = [row](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(CheckDTypes(op, row.allowed));
            return Broadcast(op, row.gives_bool ? DType::kBool : op.dtype(0));
          }};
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

absl::StatusOr<Types> InferWhere(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kBools));
  RETURN_IF_ERROR(CheckSameDType(op, 1, 2));
  return Broadcast(op, op.dtype(1));
}

absl::StatusOr<Types> InferCast(const OpContext& op) {
  ASSIGN_OR_RETURN(const DType to, DTypeAttr(op, "to"));
  return Types{{to, op.shape(0)}};
}

absl::StatusOr<Types> InferCastLike(const OpContext& op) {
  return Types{{op.dtype(1), op.shape(0)}};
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
  for (const Uniform& row : kUniformOps) ops.push_back(Define(row));
  ops.push_back(
      Define({"IsInf", {1}, kFloats, true}, {{"detect_negative", 1}, {"detect_positive", 1}}));
  ops.push_back({.name = "Pow", .inputs = {2}, .elementwise = true, .infer = InferPow});
  ops.push_back({.name = "Mod",
                 .inputs = {2},
                 .attrs = {{"fmod", 0}},
                 .elementwise = true,
                 .infer = InferMod});
  ops.push_back({.name = "Where", .inputs = {3}, .elementwise = true, .infer = InferWhere});

  // These two concern only casts to the 8-bit floats, which are refused.
  const Attributes rounding = {{"round_mode", "up"}, {"saturate", 1}};
  ops.push_back({.name = "Cast",
                 .attrs = rounding.With({{"to", 0}}),
                 .required_attrs = {"to"},
                 .elementwise = true,
                 .infer = InferCast});
  ops.push_back({.name = "CastLike",
                 .inputs = {2},
                 .attrs = rounding,
                 .type_only_inputs = {1},
                 .infer = InferCastLike});

  ops.push_back({.name = "Sum", .inputs = {1, kVariadic}, .expand = ExpandSum});
  ops.push_back({.name = "Mean", .inputs = {1, kVariadic}, .expand = ExpandMean});
}

}  // namespace plait
