// The normalisation becomes a LayerNormalization with a scale of ones, which then takes in the Mul
// and the Add that follow it.

#include <algorithm>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/axes.h"

namespace plait {
namespace {

// The producer of `value`, if it is the mean over the last axis, which it keeps.
const OpHandle* MeanOfRows(const Rewriter& rewriter, Value value) {
  const Graph& graph = rewriter.graph();
  const OpHandle* mean = rewriter.Producer(value, "ReduceMean");
  if (mean == nullptr || mean->attrs.Int("keepdims") == 0) return nullptr;
  const int last = graph.type(value).rank() - 1;
  return *ReducedAxes(graph.ContextOf(*mean)) == Shape{last} ? mean : nullptr;
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
Values MatchNormalization(Rewriter& rewriter, const OpHandle& divide) {
  const Graph& graph = rewriter.graph();
  const Value centred = divide.inputs[0];
  const OpHandle* subtract = rewriter.Producer(centred, "Sub");
  const OpHandle* root = rewriter.Producer(divide.inputs[1], "Sqrt");
  if (subtract == nullptr || root == nullptr) return {};
  const Value x = subtract->inputs[0];
  const OpHandle* mean = MeanOfRows(rewriter, subtract->inputs[1]);
  const OpHandle* add = rewriter.Producer(root->inputs[0], "Add");
  if (mean == nullptr || mean->inputs[0] != x || add == nullptr) return {};

  for (const auto& [variance, other] : BothOrders(*add)) {
    const std::optional<double> epsilon = ScalarBeside(graph, other, x);
    const OpHandle* average = MeanOfRows(rewriter, variance);
    const OpHandle* square = average ? rewriter.Producer(average->inputs[0], "Mul") : nullptr;
    if (!epsilon || square == nullptr || square->inputs != Values{centred, centred}) continue;

    absl::StatusOr<Tensor> ones = Tensor::Allocate({DType::kFloat32, {graph.shape(x).back()}});
    if (!ones.ok()) return {};
    std::ranges::fill(ones->span<float>(), 1.0F);
    for (const OpHandle* op : {mean, subtract, square, average, add, root}) rewriter.Absorb(*op);
    return {rewriter.Op("LayerNormalization", {x, rewriter.Constant(*std::move(ones))},
                        {{"epsilon", static_cast<float>(*epsilon)}})};
  }
  return {};
}

bool IsOnes(const Tensor* constant) {
  return constant != nullptr &&
         std::ranges::all_of(constant->span<const float>(), [](float x) { return x == 1; });
}

Values MatchScaleOrBias(Rewriter& rewriter, const OpHandle& op) {
  const Graph& graph = rewriter.graph();
  for (const auto& [normalized, operand] : BothOrders(op)) {
    const OpHandle* norm = rewriter.SoleProducer(normalized, "LayerNormalization");
    if (norm == nullptr || norm->inputs.size() != 2 || norm->outputs.size() != 1) continue;
    if (graph.type(operand) != graph.type(norm->inputs[1])) continue;
    Values inputs = norm->inputs;
    if (op.Is("Mul")) {
      if (!IsOnes(graph.constant(inputs[1]))) continue;
      inputs.pop_back();
    }
    inputs.push_back(operand);
    rewriter.Absorb(*norm);
    return {rewriter.Op("LayerNormalization", inputs, norm->attrs)};
  }
  return {};
}

}  // namespace

absl::Status RecognizeLayerNorm(Graph& graph) {
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) -> Values {
    const TensorType& result = graph.type(op.outputs[0]);
    if (result.dtype != DType::kFloat32 || result.elements() == 0) return {};
    if (op.Is("Div")) return MatchNormalization(rewriter, op);
    if (op.Is("Mul") || op.Is("Add")) return MatchScaleOrBias(rewriter, op);
    return {};
  });
}

}  // namespace plait
