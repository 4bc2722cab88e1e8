#include "graph/replicas/sample_rules.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "ops/einsum.h"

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

  bool IsSlicedInSteps() const {
    return std::ranges::any_of(Numbers(4), [](int64_t step) { return step != 1; });
  }

  bool ChangesLength() const {
    const auto length = [&](Value v) { return survey.values[v].type.shape[axis]; };
    return length(op.outputs[0]) != length(op.inputs[0]);
  }

  const OpHandle& op;
  const Survey& survey;
  int axis = kNoAxis;
  int rank = 0;
};

// These take axis 0 as their batch, and work along the others.
bool IsBatchFirst(const OpHandle& op) {
  return IsOneOf(op, {"Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "DeformConv"}) ||
         IsOneOf(op, {"MaxPool", "AveragePool", "LpPool", "MaxUnpool", "Col2Im", "STFT"}) ||
         IsOneOf(op, {"LRN", "InstanceNormalization", "GroupNormalization"}) ||
         IsOneOf(op, {"AffineGrid", "GridSample", "DepthToSpace", "SpaceToDepth"}) ||
         IsOneOf(op, {"Attention", "LinearAttention", "RotaryEmbedding", "TensorScatter",
                      "CausalConvWithState"});
}

bool HasLabels(const OpHandle& op) {
  return IsOneOf(op, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"});
}

// Such as the scale of a DynamicQuantizeLinear. A batch norm's statistics are meant to be local.
bool AlsoSumsUp(const OpHandle& op, const Survey& survey) {
  const auto grows = [&](Value v) { return survey.values[v].grows(); };
  return std::ranges::any_of(op.outputs, grows) && !std::ranges::all_of(op.outputs, grows) &&
         !IsOneOf(op, {"BatchNormalization", "plait.BatchNorm"});
}

// Whether it gives each sample something else by its position alone, as `table[:n]` does.
bool DealsByPosition(const OpHandle& op, const Survey& survey) {
  const Survey::Finding& result = survey.values[op.outputs[0]];
  if (!result.grows()) return false;
  if (op.Is("GatherElements")) {
    const Data data(op, survey);
    return data.axis != result.axis && data.Counted(op.attrs.Int("axis")) != result.axis;
  }
  const auto grows = [&](Value v) { return v != kNoValue && survey.values[v].grows(); };
  return std::ranges::none_of(op.inputs, grows) && op.def->is_random == nullptr &&
         !IsOneOf(op, {"ConstantOfShape", "Expand", "Range", "Tile"});
}

// Whether it sums over the samples of one input, and keeps those of another.
bool ContractsSamples(const OpHandle& einsum, const Survey& survey) {
  std::vector<ValueInfo> inputs;
  inputs.reserve(einsum.inputs.size());
  OpContext context = {.def = einsum.def, .attrs = einsum.attrs};
  for (Value v : einsum.inputs)
    context.inputs.push_back(&inputs.emplace_back(survey.values[v].type));
  const Equation equation = ParseEquation(context).value();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = survey.values[einsum.inputs[i]].axis;
    if (axis != kNoAxis && std::ranges::count(equation.output, equation.inputs[i][axis]) == 0)
      return true;
  }
  return false;
}

}  // namespace

Reduction ReductionOf(const OpHandle& op) {
  if (IsOneOf(op, {"ReduceSum", "MatMul"})) return Reduction::kSum;
  if (op.Is("ReduceMean")) return Reduction::kMean;
  const bool has_labels = HasLabels(op);
  if (!has_labels && !IsOneOf(op, {"plait.SquaredError", "plait.BinaryCrossEntropy"})) {
    return Reduction::kUnknown;
  }
  if (op.attrs.String("reduction") == "sum") return Reduction::kSum;
  return has_labels ? Reduction::kLabelMean : Reduction::kMean;
}

bool MixesSamples(const OpHandle& op, const Survey& survey, bool interleaved) {
  if (AlsoSumsUp(op, survey) || DealsByPosition(op, survey)) return true;
  if (op.Is("Einsum")) return ContractsSamples(op, survey);
  const Data data(op, survey);
  if (data.axis == kNoAxis) return false;
  if (IsBatchFirst(op)) return data.axis > 0;
  if (HasLabels(op)) return data.axis == 1;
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
  if (IsOneOf(op, {"RoiAlign", "MaxRoiPool"})) return true;
  if (op.Is("Resize") && op.attrs.String("coordinate_transformation_mode") == "tf_crop_and_resize")
    return true;
  if (IsOneOf(op, {"Resize", "CenterCropPad"})) return data.ChangesLength();
  // Whole batches that lie end to end can be cut apart again.
  if (op.Is("Split")) return data.ChangesLength() && !interleaved;
  return op.Is("Slice") && (data.IsSlicedBackwards() ||
                            (data.ChangesLength() && (!interleaved || data.IsSlicedInSteps())));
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
