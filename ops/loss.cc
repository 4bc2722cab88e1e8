// Losses. Each gives one number for each element or label, and then applies its `reduction`.

#include <functional>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Types> LossType(const OpContext& op, const Shape& unreduced) {
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "reduction", {"mean", "sum", "none"}));
  return Types{{op.dtype(0), op.attrs.String("reduction") == "none" ? unreduced : Shape()}};
}

Value OverAll(OpBuilder& b, std::string_view reduction, Value x) {
  return b.Op(reduction, {x}, {{"keepdims", 0}});
}

// A loss that compares each element with a target.
OpDef Pointwise(std::string_view name, Value (*formula)(OpBuilder&, Value x, Value target)) {
  return {.name = name,
          .is_public = true,
          .inputs = {2},
          .attrs = {{"reduction", "mean"}},
          .infer = [](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(CheckSameType(op, 0, 1));
            return LossType(op, op.shape(0));
          },
          .decompose = [formula](OpBuilder& b, const OpContext& op, const OpCall& call) -> Values {
            const Value each = formula(b, call.input(0), call.input(1));
            const std::string& reduction = op.attrs.String("reduction");
            if (reduction == "none") return {each};
            return {OverAll(b, reduction == "sum" ? "ReduceSum" : "ReduceMean", each)};
          }};
}

Value SquaredError(OpBuilder& b, Value x, Value target) {
  const Value error = b.Op("Sub", {x, target});
  return b.Op("Mul", {error, error});
}

Value BinaryCrossEntropy(OpBuilder& b, Value x, Value target) {
  const Value if_true = b.Op("Mul", {target, b.Op("Softplus", {b.Op("Neg", {x})})});
  const Value untrue = b.Op("Sub", {b.ScalarLike(1, x), target});
  return b.Op("Add", {if_true, b.Op("Mul", {untrue, b.Op("Softplus", {x})})});
}

// The rest take scores of shape [N, C, ...], labels of shape [N, ...], and perhaps C weights.
absl::StatusOr<Types> InferClassLoss(const OpContext& op) {
  RETURN_IF_ERROR(CheckMinRank(op, 0, 2));
  RETURN_IF_ERROR(CheckDType(op, 1, kIndices));
  Shape labels(op.shape(0).begin() + 1, op.shape(0).end());
  labels[0] = op.shape(0)[0];
  RETURN_IF_ERROR(CheckShape(op, 1, labels));
  if (op.has_input(2)) {
    RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
    RETURN_IF_ERROR(CheckShape(op, 2, {op.shape(0)[1]}));
  }
  return LossType(op, labels);
}

// The labels of a class loss, in the shape [N, 1, ...].
struct Labels {
  Labels(OpBuilder& b, const OpContext& op, const Values& inputs) : shape(op.shape(0)) {
    const int64_t count = std::exchange(shape[1], 1);
    const auto whole = [&](int64_t number) { return b.Constant(Tensor::Scalar(number)); };
    const DType wide = Widened(op.dtype(0));
    classes = b.Cast(b.Reshape(inputs[1], shape), DType::kInt64);
    if (op.attrs.Find("ignore_index") != nullptr) {
      ignored = b.Op("Equal", {classes, whole(op.attrs.Int("ignore_index"))});
      classes = b.Op("Where", {ignored, whole(0), classes});
    }
    const Value valid = b.Op("And", {b.Op("GreaterOrEqual", {classes, whole(0)}),
                                     b.Op("Less", {classes, whole(count)})});
    const Value checked =
        b.Op("plait.Require", {valid},
             {{"message", absl::StrCat("a label is not a class from 0 to ", count - 1)}});
    // Whatever reads them then follows the check, whose message is the one to be given.
    classes = b.Op("Where", {checked, classes, whole(0)});
    weights = UnlessIgnored(b, op.has_input(2) ? b.Cast(b.Op("Gather", {inputs[2], classes}), wide)
                                               : Filled(b, {wide, shape}, 1));
  }

  Value UnlessIgnored(OpBuilder& b, Value x) const {
    return ignored == kNoValue ? x : b.Op("Where", {ignored, b.ScalarLike(0, x), x});
  }
  Value PerWeight(OpBuilder& b, const OpContext& op, Value x) const {
    if (op.attrs.String("reduction") != "mean") return x;
    return b.Op("Div", {x, OverAll(b, "ReduceSum", weights)});
  }

  Shape shape;
  Value classes;  // 0 where ignored.
  Value ignored = kNoValue;
  Value weights;
};

Value LogProbabilities(OpBuilder& b, Value scores) {
  return b.Op("LogSoftmax", {scores}, {{"axis", 1}});
}

Values DecomposeClassLoss(bool softmax, OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Labels labels(b, op, call.inputs);
  const Value scores = softmax ? LogProbabilities(b, call.input(0)) : call.input(0);
  const Value picked = b.Op("GatherElements", {scores, labels.classes}, {{"axis", 1}});
  const Value weighted = b.Op("Mul", {b.Cast(picked, Widened(op.dtype(0))), labels.weights});
  const Value each = labels.UnlessIgnored(b, b.Op("Neg", {weighted}));
  const Value loss = op.attrs.String("reduction") == "none"
                         ? b.Reshape(each, op.shape(1))
                         : labels.PerWeight(b, op, OverAll(b, "ReduceSum", each));
  return {b.Cast(loss, op.dtype(0))};
}

Values ClassLossGradient(bool softmax, Backward& g) {
  OpBuilder& b = g.b;
  const Labels labels(b, g.op, g.inputs);
  const DType wide = Widened(g.op.dtype(0));
  const Value dy =
      b.Cast(g.op.output().rank() == 0 ? g.dy() : b.Reshape(g.dy(), labels.shape), wide);
  const Value factor = b.Op("Mul", {labels.weights, labels.PerWeight(b, g.op, dy)});

  // Classes are compared as floats where those hold them, so that all of this is one fused pass.
  const int64_t count = g.op.shape(0)[1];
  const DType exact = count <= 1 << 24 ? wide : DType::kInt64;
  Shape column(labels.shape.size(), 1);
  column[1] = count;
  const Value all = b.Reshape(b.Cast(Iota(b, count), exact), column);
  const Value hit = b.Op("Equal", {all, b.Cast(labels.classes, exact)});
  Value slope = b.Op("Where", {hit, b.ScalarLike(-1, dy), b.ScalarLike(0, dy)});
  if (softmax)
    slope = b.Op("Add", {b.Op("Exp", {b.Cast(LogProbabilities(b, g.x()), wide)}), slope});
  return {b.Cast(b.Op("Mul", {slope, factor}), g.op.dtype(0))};
}

Values ExpandWithLogProbabilities(OpBuilder& b, OpCall call) {
  if (call.num_outputs == 1) return {};
  call.inputs[0] = LogProbabilities(b, call.inputs[0]);
  return {b.Op("NegativeLogLikelihoodLoss", call.inputs, call.attrs), call.inputs[0]};
}

OpDef ClassLoss(std::string_view name, bool softmax) {
  OpDef def = {.name = name,
               .inputs = {2, 3},
               .outputs = {1, softmax ? 2 : 1},
               .attrs = {{"ignore_index", 0}, {"reduction", "mean"}},
               .optional_attrs = {"ignore_index"},
               .infer = InferClassLoss,
               .decompose = std::bind_front(DecomposeClassLoss, softmax),
               .gradient = std::bind_front(ClassLossGradient, softmax)};
  if (softmax) def.expand = ExpandWithLogProbabilities;
  return def;
}

// What the mean of a class loss with the same inputs divides by.
OpDef LabelWeight() {
  return {.name = "plait.LabelWeight",
          .inputs = {2, 3},
          .attrs = {{"ignore_index", 0}, {"reduction", "mean"}},
          .optional_attrs = {"ignore_index"},
          .type_only_inputs = {0},
          .infer = [](const OpContext& op) -> absl::StatusOr<Types> {
            RETURN_IF_ERROR(InferClassLoss(op).status());
            return Types{{Widened(op.dtype(0)), {}}};
          },
          .decompose = [](OpBuilder& b, const OpContext& op, const OpCall& call) -> Values {
            return {OverAll(b, "ReduceSum", Labels(b, op, call.inputs).weights)};
          }};
}

}  // namespace

void RegisterLossOps(std::vector<OpDef>& ops) {
  ops.push_back(LabelWeight());
  ops.push_back(Pointwise("plait.SquaredError", SquaredError));
  ops.push_back(Pointwise("plait.BinaryCrossEntropy", BinaryCrossEntropy));
  ops.push_back(ClassLoss("NegativeLogLikelihoodLoss", /*softmax=*/false));
  ops.push_back(ClassLoss("SoftmaxCrossEntropyLoss", /*softmax=*/true));
}

}  // namespace plait
