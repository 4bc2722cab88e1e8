// Batch normalization: by stored statistics, or in training by those of the batch.

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/normalization.h"
#include "ops/operands.h"

namespace plait {
namespace {

absl::StatusOr<Types> InferBatchNorm(const OpContext& op) {
  if (op.attrs.Int("training_mode") != 0 || op.num_outputs > 1) {
    return Unsupported("in training mode it needs training_mode=1, and at most 3 outputs");
  }
  if (op.attrs.Int("spatial") != 1) return Unsupported("only spatial=1 is supported");
  return InferPerChannel(op, 2);
}

// The scale and the shift depend on the parameters alone, so that they fold.
Values DecomposeBatchNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const DType wide = Widened(op.dtype(0));
  const auto parameter = [&](int i) { return b.Cast(call.input(i), wide); };
  const Value scale = b.Op("Div", {parameter(1), Deviation(b, op, parameter(4))});
  const Value shift = b.Op("Sub", {parameter(2), b.Op("Mul", {parameter(3), scale})});
  const Value narrow_scale = b.Cast(scale, op.dtype(0));
  return {ScaleChannels(b, op, call.input(0), narrow_scale, b.Cast(shift, op.dtype(0)))};
}

// In training mode it keeps running statistics, with the biased variance.
Values ExpandBatchNorm(OpBuilder& b, const OpCall& call) {
  if (call.attrs.Int("training_mode") == 0 || call.num_outputs > 3) return {};
  Values results = b.Emit("plait.BatchNorm", {{call.input(0), call.input(1), call.input(2)},
                                              {{"epsilon", call.attrs.Float("epsilon")}},
                                              3});
  const double momentum = call.attrs.Float("momentum");
  for (int i : {1, 2}) {
    const Value running = call.input(i + 2);
    const Value batch = b.With("Mul", b.Op("CastLike", {results[i], running}), 1 - momentum);
    results[i] = b.Op("Add", {b.With("Mul", running, momentum), batch});
  }
  results.resize(call.num_outputs);
  return results;
}

// Its gradient needs the statistics, so it always has them.
Values ExpandTrainingNorm(OpBuilder& b, const OpCall& call) {
  if (call.num_outputs == 3) return {};
  Values results = b.Emit("plait.BatchNorm", {call.inputs, call.attrs, 3});
  results.resize(call.num_outputs);
  return results;
}

absl::StatusOr<Types> InferTrainingNorm(const OpContext& op) {
  ASSIGN_OR_RETURN(Types types, InferPerChannel(op, 2));
  types.resize(3, {Widened(op.dtype(0)), op.shape(1)});
  return types;
}

// Arithmetic on the operands of a "plait.BatchNorm", with a number for each channel as a vector.
class Channels {
 public:
  Channels(OpBuilder& b, const OpContext& op, const Values& inputs)
      : b_(b), op_(op), inputs_(inputs), axes_(AxisRange(1, op.type(0).rank())) {
    axes_[0] = 0;
  }

  Value Input(int i) const { return b_.Cast(inputs_[i], Widened(op_.dtype(0))); }
  Value AsInput(int i, Value x) const { return b_.Cast(x, op_.dtype(i)); }
  Value Reduce(std::string_view type, Value x) const {
    return b_.Op(type, {x, b_.IntList(axes_)}, {{"keepdims", 0}});
  }
  // `x type vector`, for each channel.
  Value Apply(std::string_view type, Value x, Value vector) const {
    Shape column(axes_.size(), 1);
    column[0] = op_.shape(0)[1];
    return b_.Op(type, {x, b_.Reshape(vector, column)});
  }

 private:
  OpBuilder& b_;
  const OpContext& op_;
  const Values& inputs_;
  Shape axes_;
};

Values DecomposeTrainingNorm(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Channels c(b, op, call.inputs);
  const Value mean = c.Reduce("ReduceMean", c.Input(0));
  const Value centered = c.Apply("Sub", c.Input(0), mean);
  const Value variance = c.Reduce("ReduceMean", b.Op("Mul", {centered, centered}));
  const Value gain = b.Op("Div", {c.Input(1), Deviation(b, op, variance)});
  return {c.AsInput(0, c.Apply("Add", c.Apply("Mul", centered, gain), c.Input(2))), mean, variance};
}

Values TrainingNormGradient(Backward& g) {
  OpBuilder& b = g.b;
  const Channels c(b, g.op, g.inputs);
  const double share = static_cast<double>(g.op.shape(0)[1]) / g.op.type(0).elements();
  const Value dy = b.Cast(g.dy(), Widened(g.op.dtype(0)));
  const Value deviation = Deviation(b, g.op, g.y(2));
  const Value centered = c.Apply("Sub", c.Input(0), g.y(1));
  const Value dbias = c.Reduce("ReduceSum", dy);
  const Value dscale = b.Op("Div", {c.Reduce("ReduceSum", b.Op("Mul", {dy, centered})), deviation});
  const Value slope = b.With("Mul", b.Op("Div", {dscale, deviation}), share);
  const Value level = c.Apply("Sub", dy, b.With("Mul", dbias, share));
  const Value rest = b.Op("Sub", {level, c.Apply("Mul", centered, slope)});
  return {c.AsInput(0, c.Apply("Mul", rest, b.Op("Div", {c.Input(1), deviation}))),
          c.AsInput(1, dscale), c.AsInput(2, dbias)};
}

}  // namespace

void RegisterBatchNormOps(std::vector<OpDef>& ops) {
  ops.push_back(
      {.name = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 5},
       .attrs = {{"epsilon", 1e-5F}, {"momentum", 0.9F}, {"spatial", 1}, {"training_mode", 0}},
       .infer = InferBatchNorm,
       .expand = ExpandBatchNorm,
       .decompose = DecomposeBatchNorm,
       .cost = FlopsPerElement(2)});
  ops.push_back({.name = "plait.BatchNorm",
                 .is_public = true,
                 .inputs = {3},
                 .outputs = {1, 3},
                 .attrs = {{"epsilon", 1e-5F}},
                 .infer = InferTrainingNorm,
                 .expand = ExpandTrainingNorm,
                 .decompose = DecomposeTrainingNorm,
                 .gradient = TrainingNormGradient});
}

}  // namespace plait
