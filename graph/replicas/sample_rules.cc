#include "graph/replicas/sample_rules.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

namespace plait {
namespace {

bool IsOneOf(const OpHandle& op, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, op.def->name) > 0;
}

// Input 0 of an op, and the axis of its samples.
struct Data {
  Data(const OpHandle& op, const Survey& survey) : op(op), survey(survey) {
    if (op.inputs.empty() || op.inputs[0] == kNoValue) return;
    axis = survey.values[op.inputs[0]].axis;
    rank = survey.values[op.inputs[0]].type.rank();
  }

  int64_t Counted(int64_t given) const { return given < 0 ? given + rank : given; }
  bool IsAlongAttribute() const { return Counted(op.attrs.Int("axis")) == axis; }

  // Empty if input `i` is left out, or its elements are not known.
  std::vector<int64_t> Numbers(int i) const {
    if (i >= std::ssize(op.inputs) || op.inputs[i] == kNoValue) return {};
    const auto& elements = survey.values[op.inputs[i]].elements;
    return elements ? elements->ToInts() : std::vector<int64_t>();
  }

  bool IsSlicedBackwards() const {
    const std::vector<int64_t> axes = Numbers(3), steps = Numbers(4);
    for (int64_t i = 0; i < std::ssize(steps); ++i) {
      if (steps[i] < 0 && Counted(axes.empty() ? i : axes[i]) == axis) return true;
    }
    return false;
  }

  bool IsPadded() const {
    const std::vector<int64_t> pads = Numbers(1), axes = Numbers(3);
    const int64_t count = std::ssize(pads) / 2;
    for (int64_t i = 0; i < count; ++i) {
      if (Counted(axes.empty() ? i : axes[i]) == axis) return pads[i] != 0 || pads[count + i] != 0;
    }
    return pads.empty();
  }

  const OpHandle& op;
  const Survey& survey;
  int axis = kNoAxis;
  int rank = 0;
};

}  // namespace

Reduction ReductionOf(const OpHandle& op) {
  if (IsOneOf(op, {"ReduceSum", "MatMul"})) return Reduction::kSum;
  if (op.Is("ReduceMean")) return Reduction::kMean;
  const bool has_labels = IsOneOf(op, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"});
  if (!has_labels && !IsOneOf(op, {"plait.SquaredError", "plait.BinaryCrossEntropy"})) {
    return Reduction::kUnknown;
  }
  if (op.attrs.String("reduction") == "sum") return Reduction::kSum;
  return has_labels ? Reduction::kLabelMean : Reduction::kMean;
}

bool MixesSamples(const OpHandle& op, const Survey& survey) {
  const Data data(op, survey);
  if (data.axis == kNoAxis) return false;
  if (IsOneOf(op, {"Softmax", "LogSoftmax", "Hardmax", "TopK", "LpNormalization"})) {
    return data.IsAlongAttribute();
  }
  if (IsOneOf(op, {"LayerNormalization", "RMSNormalization"})) {
    return data.Counted(op.attrs.Int("axis")) <= data.axis;
  }
  if (IsOneOf(op, {"CumSum", "CumProd"})) {
    const std::vector<int64_t> along = data.Numbers(1);
    return along.empty() || data.Counted(along[0]) == data.axis;
  }
  if (op.Is("DFT")) {
    const std::vector<int64_t> along = data.Numbers(2);
    return data.Counted(along.empty() ? -2 : along[0]) == data.axis;
  }
  if (op.Is("MeanVarianceNormalization")) {
    return std::ranges::any_of(op.attrs.IntList("axes"),
                               [&](int64_t axis) { return data.Counted(axis) == data.axis; });
  }
  if (IsOneOf(op, {"Trilu", "EyeLike"})) return data.axis >= data.rank - 2;
  if (op.Is("ReverseSequence")) return op.attrs.Int("time_axis") == data.axis;
  if (op.Is("Pad")) return data.IsPadded();
  if (IsOneOf(op, {"LSTM", "GRU", "RNN"})) return op.attrs.Int("layout") == data.axis;
  if (IsOneOf(op, {"Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "MaxPool", "AveragePool",
                   "LpPool", "LRN", "InstanceNormalization", "GroupNormalization"})) {
    return data.axis > 0;
  }
  return op.Is("Slice") && data.IsSlicedBackwards();
}

bool IndexesSamples(const OpHandle& op, const Survey& survey) {
  const Data data(op, survey);
  if (data.axis == kNoAxis) return false;
  if (IsOneOf(op, {"Gather", "GatherElements", "ScatterElements"})) return data.IsAlongAttribute();
  if (!IsOneOf(op, {"GatherND", "ScatterND"})) return false;
  const int64_t first = op.Is("GatherND") ? op.attrs.Int("batch_dims") : 0;
  return first <= data.axis && data.axis < first + survey.values[op.inputs[1]].type.shape.back();
}

bool InterleavesSamples(const OpHandle& op, const Survey& survey) {
  const Data data(op, survey);
  const Survey::Finding& result = survey.values[op.outputs[0]];
  if (data.axis == kNoAxis || result.axis == kNoAxis) return false;
  const Dims from = survey.values[op.inputs[0]].type.shape, to = result.type.shape;
  if (IsOneOf(op, {"Concat", "Tile"})) return to[result.axis] > from[data.axis];
  return IsOneOf(op, {"Reshape", "Flatten"}) &&
         NumElements(to.first(result.axis)) != NumElements(from.first(data.axis));
}

}  // namespace plait
