#include <algorithm>
#include <cmath>

#include "graph/passes/passes.h"
#include "graph/rewriter.h"

namespace plait {
namespace {

// Whether all of `values` are constant vectors with an element for each filter of `weights`.
bool ArePerFilter(const Graph& graph, absl::Span<const Value> values, const Tensor& weights) {
  const TensorType vector = {weights.dtype(), {weights.shape()[0]}};
  return std::ranges::all_of(
      values, [&](Value value) { return graph.constant(value) && graph.type(value) == vector; });
}

bool IsFinite(const Tensor* constant) {
  return constant != nullptr && std::ranges::all_of(constant->span<const float>(),
                                                    [](float x) { return std::isfinite(x); });
}

Values FoldIntoConv(Rewriter& rewriter, const OpHandle& norm) {
  if (!norm.Is("BatchNormalization") || norm.outputs.size() != 1) return {};
  if (norm.attrs.Int("spatial") != 1) return {};
  const Graph& graph = rewriter.graph();
  const OpHandle* conv = rewriter.SoleProducer(norm.inputs[0], "Conv");
  const Tensor* weights = conv ? graph.constant(conv->inputs[1]) : nullptr;
  // In a narrower type, rounding the new weights would cost accuracy.
  if (weights == nullptr || weights->rank() < 3 || weights->dtype() != DType::kFloat32) return {};
  if (!ArePerFilter(graph, absl::MakeSpan(norm.inputs).subspan(1), *weights) ||
      !ArePerFilter(graph, absl::MakeSpan(conv->inputs).subspan(2), *weights)) {
    return {};
  }

  const Value scale = norm.inputs[1];
  const Value shift = norm.inputs[2];
  const Value mean = norm.inputs[3];
  const Value variance = norm.inputs[4];
  const Value epsilon = rewriter.Constant(Tensor::Scalar(norm.attrs.Float("epsilon")));
  const Value deviation = rewriter.Op("Sqrt", {rewriter.Op("Add", {variance, epsilon})});
  const Value factor = rewriter.Op("Div", {scale, deviation});
  // An infinite factor would make a NaN of each sum whose terms differ in sign.
  if (!rewriter.status().ok() || !IsFinite(graph.constant(factor))) return {};
  const Value centred = conv->inputs.size() > 2 ? rewriter.Op("Sub", {conv->inputs[2], mean})
                                                : rewriter.Op("Neg", {mean});
  const Value bias = rewriter.Op("Add", {rewriter.Op("Mul", {centred, factor}), shift});
  Shape column(weights->rank(), 1);
  column[0] = weights->shape()[0];
  const Value scaled = rewriter.Op("Mul", {conv->inputs[1], rewriter.Reshape(factor, column)});

  rewriter.Absorb(*conv);
  return {rewriter.Op("Conv", {conv->inputs[0], scaled, bias}, conv->attrs)};
}

}  // namespace

absl::Status FoldBatchNorm(Graph& graph) { return Rewriter::Run(graph, FoldIntoConv); }

}  // namespace plait
