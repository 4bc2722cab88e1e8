// Random ops. The last input of each is the generator, as `OpDef::is_random` describes.
// With an `offset`, an op makes the draws that a larger one would make from that element on.

#include <utility>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/upgrade.h"

namespace plait {
namespace {

constexpr int kRatio = 1;
constexpr int kTrainingMode = 2;

absl::Status CheckGenerator(const OpContext& op) {
  const int i = op.def->inputs.max - 1;
  if (const int64_t offset = op.attrs.Int("offset"); offset < 0 || offset > int64_t{1} << 60) {
    return Invalid("offset cannot be ", offset);
  }
  if (op.has_input(i) && op.type(i) == TensorType{DType::kInt64, {2}}) return absl::OkStatus();
  return Invalid("input ", i, " must be the generator, an i64[2]");
}

// The attribute `dtype`, or else the dtype of input 0.
absl::StatusOr<DType> ResultDType(const OpContext& op) {
  if (op.attrs.Find("dtype") == nullptr) return op.dtype(0);
  return DTypeAttr(op, "dtype");
}

absl::StatusOr<Types> InferDraw(const OpContext& op) {
  RETURN_IF_ERROR(CheckGenerator(op));
  ASSIGN_OR_RETURN(const DType dtype, ResultDType(op));
  if (!IsFloat(dtype)) return Invalid("dtype must be a floating-point type, not ", Name(dtype));
  if (op.attrs.Find("shape") == nullptr) return Types{{dtype, op.shape(0)}};
  const Ints& shape = op.attrs.IntList("shape");
  return Types{{dtype, Shape(shape.begin(), shape.end())}};
}

absl::StatusOr<Types> InferBernoulli(const OpContext& op) {
  RETURN_IF_ERROR(CheckGenerator(op));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  ASSIGN_OR_RETURN(const DType dtype, ResultDType(op));
  return Types{{dtype, op.shape(0)}};
}

absl::StatusOr<Types> InferMultinomial(const OpContext& op) {
  RETURN_IF_ERROR(CheckGenerator(op));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  if (op.type(0).rank() != 2 || op.shape(0)[1] == 0) {
    return Invalid("expected shape [batch,classes] with a class at least, but ", op.Describe(0));
  }
  ASSIGN_OR_RETURN(const DType dtype, ResultDType(op));
  if (!kIndices.contains(dtype)) return Invalid("dtype must be i64 or i32, not ", Name(dtype));
  return Types{{dtype, {op.shape(0)[0], op.attrs.Int("sample_size")}}};
}

absl::StatusOr<Types> InferDropout(const OpContext& op) {
  RETURN_IF_ERROR(CheckGenerator(op));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckScalar(op, kRatio, kFloats));
  RETURN_IF_ERROR(CheckScalar(op, kTrainingMode, kBools));
  Types types(op.num_outputs, op.type(0));
  if (op.num_outputs > 1) types[1].dtype = DType::kBool;
  return types;
}

// Exporters often give `training_mode` as a constant false.
std::optional<ByteOffsets> DropoutViews(const OpContext& op) {
  const Tensor* training = op.constant(kTrainingMode);
  if (op.num_outputs > 1 || training == nullptr || *training->data<uint8_t>() != 0) {
    return std::nullopt;
  }
  return ByteOffsets{0};
}

// The same draws again, so no mask has to be kept.
Values DropoutGradient(Backward& g) {
  Values inputs = g.inputs;
  inputs[0] = g.dy();
  return {g.b.Op("plait.Dropout", inputs, g.op.attrs)};
}

bool MayTrain(const OpCall& call) { return call.input(kTrainingMode) != kNoValue; }

Values ExpandDropout(OpBuilder& b, const OpCall& call) {
  if (MayTrain(call)) return b.Emit("plait.Dropout", call);
  Values results = {b.Op("Identity", {call.input(0)})};
  if (call.num_outputs > 1) {
    const Value shape = b.Op("Shape", {call.input(0)});
    results.push_back(b.Op("ConstantOfShape", {shape}, {{"value", Tensor::Scalar(true)}}));
  }
  return results;
}

// Before opset 10, the mask had the dtype of the data.
absl::StatusOr<Values> UpgradeDropout(OpBuilder& b, int opset, OpCall call) {
  const auto move_ratio = MoveAttrsToInputs("Dropout", {{"ratio", 0.0F}});
  ASSIGN_OR_RETURN(Values results, move_ratio(b, opset, std::move(call)));
  if (opset < 10 && results.size() > 1) results[1] = b.Op("CastLike", {results[1], results[0]});
  return results;
}

// Adds to `def` what every random op has.
OpDef Random(OpDef def) {
  def.inputs.max += 1;
  def.attrs = Attributes{{"key", 0}, {"offset", 0}, {"seed", 0.0F}}.With(def.attrs);
  def.optional_attrs.emplace_back("seed");
  if (def.is_random == nullptr) def.is_random = [](const OpCall&) { return true; };
  def.cost = [](const OpContext& op) {
    return CostWithFlops(op, 100 * static_cast<double>(op.output().elements()));
  };
  return def;
}

// A distribution, with its shape as an attribute and with that of an input.
void AddDraws(std::vector<OpDef>& ops, std::string_view name, std::string_view like_name,
              const Attributes& parameters) {
  ops.push_back(Random({.name = name,
                        .inputs = {0},
                        .attrs = parameters.With({{"dtype", 1}, {"shape", Ints()}}),
                        .required_attrs = {"shape"},
                        .infer = InferDraw}));
  ops.push_back(Random({.name = like_name,
                        .attrs = parameters.With({{"dtype", 0}}),
                        .optional_attrs = {"dtype"},
                        .type_only_inputs = {0},
                        .infer = InferDraw}));
}

}  // namespace

void RegisterRandomOps(std::vector<OpDef>& ops) {
  AddDraws(ops, "RandomUniform", "RandomUniformLike", {{"low", 0.0F}, {"high", 1.0F}});
  AddDraws(ops, "RandomNormal", "RandomNormalLike", {{"mean", 0.0F}, {"scale", 1.0F}});
  ops.push_back(Random({.name = "Bernoulli",
                        .attrs = {{"dtype", 0}},
                        .optional_attrs = {"dtype"},
                        .infer = InferBernoulli}));
  ops.push_back(
      Random({.name = "Multinomial",
              .attrs = {{"dtype", static_cast<int64_t>(DType::kInt32)}, {"sample_size", 1}},
              .infer = InferMultinomial}));
  ops.push_back(Random({.name = "Dropout",
                        .inputs = {1, 3},
                        .outputs = {1, 2},
                        .attrs = {{"seed", 0}},
                        .is_random = MayTrain,
                        .since = 12,
                        .upgrade = UpgradeDropout,
                        .expand = ExpandDropout}));
  // A Dropout that has a `training_mode`, and so cannot simply vanish.
  ops.push_back(Random({.name = "plait.Dropout",
                        .inputs = {1, 3},
                        .outputs = {1, 2},
                        .attrs = {{"seed", 0}},
                        .infer = InferDropout,
                        .gradient = DropoutGradient,
                        .views = DropoutViews}));
}

}  // namespace plait
