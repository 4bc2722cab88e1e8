// The two ops of a gated linear attention layer, each of which carries a state from run to run.

#include <cmath>
#include <string>

#include "ops/families.h"
#include "ops/gradient.h"
#include "ops/heads.h"
#include "ops/operands.h"
#include "ops/recurrent.h"

namespace plait {
namespace {

// From the input, the weights, a bias and the positions that came before.
absl::StatusOr<Types> InferCausalConv(const OpContext& op) {
  RETURN_IF_ERROR(CheckChoice(op.attrs, "activation", {"none", "silu", "swish"}));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  for (int i : {0, 1}) {
    if (op.type(i).rank() != 3) return Invalid("expected 3 axes, but ", op.Describe(i));
  }
  const int64_t channels = op.shape(0)[1];
  const int64_t taps = op.shape(1)[2];
  if (taps == 0) return Invalid("the window is empty: ", op.Describe(1));
  const Shape state = {op.shape(0)[0], channels, taps - 1};
  const Shape shapes[] = {op.shape(0), {channels, 1, taps}, {channels}, state};
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (!op.has_input(i)) continue;
    RETURN_IF_ERROR(CheckSameDType(op, 0, i));
    RETURN_IF_ERROR(CheckShape(op, i, shapes[i]));
  }
  return Types{op.type(0), {op.dtype(0), state}};
}

Values DecomposeCausalConv(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const Value past = op.has_input(3) ? call.input(3) : Filled(b, op.output(1), 0);
  if (op.type(0).elements() == 0) return {call.input(0), past};
  const Value all = b.Op("Concat", {past, call.input(0)}, {{"axis", 2}});
  Value y = b.Op("Conv", {all, call.input(1), call.input(2)}, {{"group", op.shape(0)[1]}});
  if (op.attrs.String("activation") != "none") {
    y = b.Cast(b.Op("Swish", {b.Cast(y, Widened(op.dtype(0)))}), op.dtype(0));
  }
  const int64_t length = op.shape(0)[2];
  const Value end = b.IntList({length + op.output(1).shape[2]});
  return {y, b.Op("Slice", {all, b.IntList({length}), end, b.IntList({2})})};
}

// The inputs of LinearAttention that follow the queries, keys and values.
constexpr int kPastState = 3;
constexpr int kLogDecay = 4;
constexpr int kUpdateRate = 5;

// The optional input `i` is there just if the rule `needs` it, with one of two sizes for each step.
absl::Status CheckStepFactors(const OpContext& op, const Heads& q, int i, std::string_view name,
                              bool needs, int64_t size, int64_t other_size) {
  if (op.has_input(i) != needs) {
    return Invalid("update_rule \"", op.attrs.String("update_rule"),
                   needs ? "\" needs " : "\" takes no ", name);
  }
  if (!needs) return absl::OkStatus();
  RETURN_IF_ERROR(CheckSameDType(op, 0, i));
  if (op.shape(i) == Shape{q.batch, q.length, other_size}) return absl::OkStatus();
  return CheckShape(op, i, {q.batch, q.length, size});
}

absl::StatusOr<Types> InferLinearAttention(const OpContext& op) {
  RETURN_IF_ERROR(
      CheckChoice(op.attrs, "update_rule", {"linear", "gated", "delta", "gated_delta"}));
  RETURN_IF_ERROR(CheckDType(op, 0, kFloats));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 1));
  RETURN_IF_ERROR(CheckSameDType(op, 0, 2));
  ASSIGN_OR_RETURN(const GroupedHeads heads, GroupedHeads::Of(op));
  const auto& [q, k, v, y] = heads;
  if (!q.packed || k.length != q.length) {
    return Invalid("expected 3 axes, and a key for each query, but ", op.Describe(0), " and ",
                   op.Describe(1));
  }
  const std::string& rule = op.attrs.String("update_rule");
  RETURN_IF_ERROR(CheckStepFactors(op, q, kLogDecay, "decay", rule.starts_with("gated"), k.count,
                                   k.count * k.depth));
  RETURN_IF_ERROR(
      CheckStepFactors(op, q, kUpdateRate, "beta", rule.ends_with("delta"), k.count, 1));
  TensorType state = {op.dtype(0), {k.batch, k.count, k.depth, v.depth}};
  if (op.has_input(kPastState)) {
    RETURN_IF_ERROR(CheckDType(op, kPastState, kFloats));
    RETURN_IF_ERROR(CheckShape(op, kPastState, state.shape));
    state.dtype = op.dtype(kPastState);
  }
  return Types{{op.dtype(0), y.shape()}, state};
}

Values DecomposeLinearAttention(OpBuilder& b, const OpContext& op, const OpCall& call) {
  const GroupedHeads heads = *GroupedHeads::Of(op);
  const Heads& k = heads.k;
  Value state = op.has_input(kPastState) ? call.input(kPastState) : Filled(b, op.output(1), 0);
  if (op.output().elements() == 0) return {Filled(b, op.output(), 0), state};
  if (!CanUnroll(b, k.length)) return {kNoValue, kNoValue};

  const DType wide = Widened(op.dtype(0));
  const auto widened = [&](int i) { return b.Cast(call.input(i), wide); };
  // For each step, [batch, count, rows, columns].
  const auto by_step = [&](Value x, int64_t count, int64_t rows, int64_t columns) {
    const Value stacked =
        b.Reshape(b.Transpose(x, {1, 0, 2}), {k.length * k.batch, count, rows, columns});
    return SplitEvenly(b, stacked, k.length, 0);
  };
  const Values queries = by_step(widened(0), k.count, heads.group(), k.depth);
  const Values keys = by_step(widened(1), k.count, 1, k.depth);
  const Values values = by_step(widened(2), k.count, 1, heads.v.depth);
  Values decays;
  if (op.has_input(kLogDecay)) {
    const int64_t rows = op.shape(kLogDecay)[2] / k.count;
    decays = by_step(b.Op("Exp", {widened(kLogDecay)}), k.count, rows, 1);
  }
  Values rates;
  if (op.has_input(kUpdateRate)) {
    rates = by_step(widened(kUpdateRate), op.shape(kUpdateRate)[2], 1, 1);
  }

  state = b.Cast(state, wide);
  Values outputs;
  for (int64_t t = 0; t < k.length; ++t) {
    if (!decays.empty()) state = b.Op("Mul", {state, decays[t]});
    Value written = values[t];
    if (!rates.empty()) {
      written = b.Op("Mul", {b.Op("Sub", {written, b.Op("MatMul", {keys[t], state})}), rates[t]});
    }
    const Value column = b.Reshape(keys[t], {k.batch, k.count, k.depth, 1});
    state = b.Op("Add", {state, b.Op("Mul", {column, written})});
    outputs.push_back(b.Op("MatMul", {queries[t], state}));
  }
  const float given = op.attrs.Float("scale");
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(k.depth));
  const Value y = b.With("Mul", b.Op("Concat", outputs, {{"axis", 1}}), scale);
  return {b.Cast(b.Reshape(y, op.output().shape), op.dtype(0)), b.Cast(state, op.output(1).dtype)};
}

}  // namespace

void RegisterLinearAttentionOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "CausalConvWithState",
                 .inputs = {2, 4},
                 .outputs = {2},
                 .attrs = {{"activation", "none"}},
                 .infer = InferCausalConv,
                 .decompose = DecomposeCausalConv});
  // "chunk_size" is only a hint.
  ops.push_back({.name = "LinearAttention",
                 .inputs = {3, 6},
                 .outputs = {2},
                 .attrs = {{"chunk_size", 64},
                           {"kv_num_heads", 0},
                           {"q_num_heads", 0},
                           {"scale", 0.0F},
                           {"update_rule", "gated_delta"}},
                 .required_attrs = {"kv_num_heads", "q_num_heads"},
                 .infer = InferLinearAttention,
                 .decompose = DecomposeLinearAttention});
}

}  // namespace plait
