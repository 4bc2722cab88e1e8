// A model in the QDQ form is written as ops on floats, each between a DequantizeLinear and a
// QuantizeLinear.

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/quantization.h"

namespace plait {
namespace {

// The operands of a DequantizeLinear of bytes to float32.
struct Dequantized {
  Value levels, scale, zero;
};

// Its scale and zero point must be constants: one number each, or one for each position on `axis`
// of constant levels.
std::optional<Dequantized> AsDequantized(Rewriter& rewriter, Value value, int axis = -1) {
  const Graph& graph = rewriter.graph();
  const OpHandle* op = rewriter.Producer(value, "DequantizeLinear");
  if (op == nullptr || op->attrs.Int("block_size") != 0 || op->attrs.Int("output_dtype") > 1) {
    return std::nullopt;
  }
  const Tensor* levels = graph.constant(op->inputs[0]);
  const Tensor* scale = graph.constant(op->inputs[1]);
  const bool has_zero = op->inputs.size() > 2;
  const Tensor* typed = has_zero ? graph.constant(op->inputs[2]) : levels;
  if (scale == nullptr || scale->dtype() != DType::kFloat32 || scale->rank() > 1 ||
      typed == nullptr || !IsByte(typed->dtype()) ||
      (has_zero && typed->shape() != scale->shape())) {
    return std::nullopt;
  }
  if (scale->elements() != 1) {
    const int64_t given = op->attrs.Int("axis");
    if (axis < 0 || levels == nullptr || levels->rank() <= axis ||
        (given != axis && given != axis - levels->rank()) ||
        levels->shape()[axis] != scale->elements()) {
      return std::nullopt;
    }
  }
  // A product of two such scales neither overflows nor vanishes.
  const auto modest = [](float x) { return std::abs(x) > 0x1p-60F && std::abs(x) < 0x1p40F; };
  if (!std::ranges::all_of(scale->span<const float>(), modest)) return std::nullopt;
  const Value zero = has_zero ? op->inputs[2] : ScalarOf(rewriter, typed->dtype(), 0);
  return Dequantized{op->inputs[0], op->inputs[1], zero};
}

// Sums of so many products of bytes cannot overflow 32 bits.
constexpr int64_t kMostTerms = 1 << 15;

// `type` on the levels, times the scales in the shape `per_channel`.
Value ScaledProduct(Rewriter& rewriter, std::string_view type, const Dequantized& x,
                    const Dequantized& w, const Attributes& attrs, Dims per_channel) {
  const Value sums = rewriter.Op(type, {x.levels, w.levels, x.zero, w.zero}, attrs);
  const Value scale = rewriter.Reshape(rewriter.Op("Mul", {x.scale, w.scale}), per_channel);
  return rewriter.Op("Mul", {rewriter.Cast(sums, DType::kFloat32), scale});
}

// Weights that many products share are transposed once.
using Transposes = std::unordered_map<Value, Value>;

Values MultiplyLevels(Rewriter& rewriter, const OpHandle& op, const Dequantized& x,
                      Transposes& transposed) {
  const OpHandle* transpose = rewriter.Producer(op.inputs[1], "Transpose");
  if (transpose != nullptr && transpose->attrs.IntList("perm") != Dims{1, 0}) return {};
  const int columns = transpose != nullptr ? 0 : 1;
  std::optional<Dequantized> w =
      AsDequantized(rewriter, transpose != nullptr ? transpose->inputs[0] : op.inputs[1], columns);
  const Tensor* levels = w ? rewriter.graph().constant(w->levels) : nullptr;
  if (levels == nullptr || levels->rank() != 2 || levels->shape()[1 - columns] > kMostTerms) {
    return {};
  }
  if (transpose != nullptr) {
    const auto [known, is_new] = transposed.try_emplace(w->levels);
    if (is_new) known->second = rewriter.Transpose(w->levels, {1, 0});
    w->levels = known->second;
  }
  return {ScaledProduct(rewriter, "MatMulInteger", x, *w, {}, {-1})};
}

Values ConvolveLevels(Rewriter& rewriter, const OpHandle& op, const Dequantized& x) {
  const Graph& graph = rewriter.graph();
  const std::optional<Dequantized> w = AsDequantized(rewriter, op.inputs[1], 0);
  const Tensor* levels = w ? graph.constant(w->levels) : nullptr;
  if (levels == nullptr || levels->rank() < 3 ||
      !ConvolvesWellInIntegers(levels->shape(), op.attrs.Int("group")) ||
      NumElements(Dims(levels->shape()).subspan(1)) > kMostTerms) {
    return {};
  }
  const bool biased = op.inputs.size() > 2;
  const TensorType bias = {DType::kFloat32, {levels->shape()[0]}};
  if (biased && (!graph.constant(op.inputs[2]) || graph.type(op.inputs[2]) != bias)) return {};

  Shape per_filter(levels->rank() - 1, 1);
  per_filter[0] = -1;
  const Value y = ScaledProduct(rewriter, "ConvInteger", x, *w, op.attrs, per_filter);
  return {biased ? rewriter.Op("Add", {y, rewriter.Reshape(op.inputs[2], per_filter)}) : y};
}

Values UseLevels(Rewriter& rewriter, const OpHandle& op, Transposes& transposed) {
  const Graph& graph = rewriter.graph();
  if (op.place.is_host() && (op.Is("MatMul") || op.Is("Conv"))) {
    const std::optional<Dequantized> x = AsDequantized(rewriter, op.inputs[0]);
    if (!x) return {};
    return op.Is("Conv") ? ConvolveLevels(rewriter, op, *x)
                         : MultiplyLevels(rewriter, op, *x, transposed);
  }
  // Weights may be quantized by the graph itself, and a bias is dequantized from 32 bits.
  const bool keeps_bytes = op.Is("DequantizeLinear") && IsByte(graph.type(op.inputs[0]).dtype);
  return keeps_bytes ? Values() : rewriter.InferAndFold(op);
}

}  // namespace

absl::Status MultiplyInIntegers(Graph& graph) {
  if (!HasOp(graph, "DequantizeLinear")) return absl::OkStatus();
  Transposes transposed;
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) {
    return UseLevels(rewriter, op, transposed);
  });
}

}  // namespace plait
