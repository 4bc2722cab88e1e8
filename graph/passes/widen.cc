// The host's kernels compute in float32. A "plait.Convert" is a Cast that no program asked for, so
// one that narrows and one that widens again may cancel.

#include <algorithm>
#include <functional>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/algorithm/container.h"
#include "device/error.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/quantization.h"

namespace plait {
namespace {

// All their operands have one dtype, and constant ones may be large.
constexpr std::string_view kWeighted[] = {"Conv", "ConvTranspose", "Einsum", "MatMul"};

// clang-format off
constexpr std::string_view kComputing[] = {
    "Attention", "AveragePool", "BatchNormalization", "Clip", "GlobalAveragePool", "GlobalMaxPool",
    "GroupNormalization", "InstanceNormalization", "LayerNormalization", "LogSoftmax",
    "MaxPool", "RMSNormalization", "ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceMax",
    "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare", "Resize", "RotaryEmbedding",
    "Softmax", "Where"};
// These follow their operand, so that a table is not widened for the sake of a few rows.
constexpr std::string_view kMoving[] = {
    "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"};
// These would turn a missing rounding into a whole step.
constexpr std::string_view kStepping[] = {
    "ArgMax", "ArgMin", "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "IsInf", "Less",
    "LessOrEqual", "Mod", "Round", "Sign", "TopK"};
// clang-format on

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

Value Convert(OpBuilder& b, Value x, DType from, DType to) {
  return b.Op("plait.Convert", {x},
              {{"from", static_cast<int64_t>(from)}, {"to", static_cast<int64_t>(to)}});
}

// The float32 value that `half` was narrowed from, or kNoValue.
Value Unrounded(const Rewriter& rewriter, Value half) {
  const OpHandle* narrowing = rewriter.Producer(half, "plait.Convert");
  return narrowing != nullptr ? narrowing->inputs[0] : kNoValue;
}

Value InFloat32(Rewriter& rewriter, Value half) {
  const Value unrounded = Unrounded(rewriter, half);
  return unrounded != kNoValue ? unrounded : rewriter.Cast(half, DType::kFloat32);
}

bool Computes(const OpDef& def) {
  return (def.elementwise && !def.any_dtype) || absl::c_linear_search(kWeighted, def.name) ||
         absl::c_linear_search(kComputing, def.name);
}

bool PoolsBytes(const Graph& graph, const OpHandle& op) {
  return op.Is("MaxPool") && op.outputs.size() == 1 && IsByte(graph.type(op.inputs[0]).dtype);
}

Value PoolInFloat32(Rewriter& rewriter, const OpHandle& op) {
  const Value one = rewriter.Constant(Tensor::Scalar(1.0F));
  const Value zero = ScalarOf(rewriter, rewriter.graph().type(op.inputs[0]).dtype, 0);
  const Value x = rewriter.Op("plait.Dequantize", {op.inputs[0], one, zero});
  return rewriter.Op("plait.Quantize", {rewriter.Op("MaxPool", {x}, op.attrs), one, zero});
}

// By value: whether a cast or a step reads it, perhaps after a move. Then all its readers must get
// it rounded, or a comparison would not hold for the arithmetic that it guards.
std::vector<bool> FindRounded(const Graph& graph) {
  std::vector<bool> rounded(graph.vars.size());
  for (const OpHandle& op : std::views::reverse(graph.ops)) {
    const bool passes_on = absl::c_linear_search(kMoving, op.def->name) &&
                           std::ranges::any_of(op.outputs, [&](Value v) { return rounded[v]; });
    if (!passes_on && !op.Is("Cast") && !absl::c_linear_search(kStepping, op.def->name)) continue;
    for (Value input : op.inputs) {
      if (input != kNoValue) rounded[input] = true;
    }
  }
  return rounded;
}

// Whether most of the halves that `op` moves were computed in float32.
bool MovesUnrounded(const Rewriter& rewriter, const OpHandle& op) {
  if (!absl::c_linear_search(kMoving, op.def->name)) return false;
  int64_t balance = 0;
  for (Value input : op.inputs) {
    if (input == kNoValue || !IsHalf(rewriter.graph().type(input).dtype)) continue;
    const int64_t elements = rewriter.graph().type(input).elements();
    balance += Unrounded(rewriter, input) != kNoValue ? elements : -elements;
  }
  return balance > 0;
}

Values WidenOp(const std::vector<bool>& rounded, Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  if (!op.place.is_host()) return {};
  if (PoolsBytes(graph, op)) return {PoolInFloat32(rewriter, op)};
  if (op.Is("plait.Convert") && rounded[op.outputs[0]] && IsHalf(graph.type(op.outputs[0]).dtype))
    return {rewriter.Cast(op.inputs[0], graph.type(op.outputs[0]).dtype)};
  const auto half = [&](Value v) { return v != kNoValue && IsHalf(graph.type(v).dtype); };
  if (std::ranges::none_of(op.inputs, half)) return {};
  if (op.Is("plait.Convert")) return {InFloat32(rewriter, op.inputs[0])};

  const bool steps = absl::c_linear_search(kStepping, op.def->name);
  if (!steps && !Computes(*op.def) && !MovesUnrounded(rewriter, op)) return {};

  Values inputs = op.inputs;
  for (Value& input : inputs) {
    if (half(input)) input = InFloat32(rewriter, input);
  }
  Values outputs = rewriter.Emit(*op.def, {inputs, op.attrs, static_cast<int>(op.outputs.size())});
  for (size_t i = 0; i < outputs.size() && rewriter.status().ok(); ++i) {
    const DType wanted = graph.type(op.outputs[i]).dtype;
    if (graph.type(outputs[i]).dtype == wanted) continue;
    outputs[i] = rounded[op.outputs[i]] ? rewriter.Cast(outputs[i], wanted)
                                        : Convert(rewriter, outputs[i], DType::kFloat32, wanted);
  }
  return outputs;
}

bool HasHalves(const Graph& graph) {
  return std::ranges::any_of(graph.vars, [](const VarHandle& v) { return IsHalf(v.type.dtype); });
}

}  // namespace

absl::Status WidenWeights(Graph& graph) {
  if (!HasHalves(graph)) return absl::OkStatus();
  std::unordered_map<Value, Value> widened;
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    if (!op.place.is_host() || !absl::c_linear_search(kWeighted, op.def->name)) return {};
    const auto weights = std::ranges::find_if(op.inputs, [&](Value v) {
      return v != kNoValue && graph.constant(v) && IsHalf(graph.type(v).dtype);
    });
    if (weights == op.inputs.end()) return {};
    const DType half = graph.type(*weights).dtype;
    Values inputs = op.inputs;
    for (Value& input : inputs) {
      if (const auto found = widened.find(input); found != widened.end()) {
        input = found->second;
        continue;
      }
      const Value wide = Convert(rewriter, input, half, DType::kFloat32);
      if (wide != kNoValue && graph.constant(wide)) widened[input] = wide;
      input = wide;
    }
    return {Convert(rewriter, rewriter.Op(op.def->name, inputs, op.attrs), DType::kFloat32, half)};
  });
}

absl::Status WidenArithmetic(Graph& graph) {
  const auto pools_bytes = [&](const OpHandle& op) { return PoolsBytes(graph, op); };
  if (!HasHalves(graph) && std::ranges::none_of(graph.ops, pools_bytes)) return absl::OkStatus();
  RETURN_IF_ERROR(Rewriter::Run(graph, std::bind_front(WidenOp, FindRounded(graph))));
  // Patterns must find one cast of each value, and the forms that only float32 is folded into.
  RETURN_IF_ERROR(EliminateCommonSubexpressions(graph));
  return Fold(graph);
}

}  // namespace plait
