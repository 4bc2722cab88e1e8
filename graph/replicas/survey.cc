#include "graph/replicas/survey.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "device/error.h"
#include "graph/pipeline.h"

namespace plait {
namespace {

// Output `v` of the result is value `v` of `graph`.
absl::StatusOr<Graph> Probe(Graph graph, absl::Span<const Tensor> inputs) {
  graph.outputs.resize(graph.vars.size());
  std::iota(graph.outputs.begin(), graph.outputs.end(), 0);
  return AssignTypes(std::move(graph), inputs);
}

int ProportionalAxis(const Shape& shape, const Shape& doubled, int64_t total) {
  if (shape.size() != doubled.size()) return kNoAxis;
  const int axis = static_cast<int>(std::ranges::mismatch(shape, doubled).in1 - shape.begin());
  Shape expected = shape;
  expected[axis] *= 2;
  return expected == doubled && shape[axis] % total == 0 ? axis : kNoAxis;
}

Survey::Finding Compare(const VarHandle& var, const VarHandle& doubled, int64_t total) {
  Survey::Finding finding = {var.type, doubled.type, kNoAxis, var.constant};
  if (finding.grows()) finding.axis = ProportionalAxis(var.type.shape, doubled.type.shape, total);
  return finding;
}

}  // namespace

TensorType Survey::Finding::TypeFor(int64_t samples, int64_t total) const {
  TensorType scaled = type;
  for (int i = 0; i < type.rank() && type.rank() == doubled.rank(); ++i) {
    const int64_t growth = (doubled.shape[i] - type.shape[i]) * (samples - total) / total;
    scaled.shape[i] = std::max<int64_t>(type.shape[i] + growth, 0);
  }
  return scaled;
}

absl::StatusOr<Survey> Survey::Of(const Graph& graph, absl::Span<const Tensor> inputs,
                                  const Batch& batch, int64_t total, int64_t most) {
  for (int i : ShapeGivingInputs(graph)) {
    if (batch.axes[i] == kNoAxis) continue;
    return Unsupported("input \"", graph.declared[i].name,
                       "\" cannot be shared out between replicas, since a shape depends on it");
  }
  const auto probe = [&](int64_t samples) { return Probe(graph, batch.Resized(inputs, samples)); };
  absl::StatusOr<Graph> whole = probe(total);
  const absl::StatusOr<Graph> doubled = probe(2 * total);
  Survey survey = {.rigid = !whole.ok() || !doubled.ok()};
  if (survey.rigid) whole = probe(most);
  RETURN_IF_ERROR(whole.status());
  const Graph& other = survey.rigid ? *whole : *doubled;
  for (size_t v = 0; v < graph.vars.size(); ++v) {
    survey.values.push_back(
        Compare(whole->vars[whole->outputs[v]], other.vars[other.outputs[v]], total));
  }
  return survey;
}

}  // namespace plait
