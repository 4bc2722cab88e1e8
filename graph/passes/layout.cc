// A layout is nothing but a Transpose that has not been needed yet. An op that wants another layout
// is wrapped in transpositions; an op that can work in any layout moves ahead of the one before it;
// and two that meet become one, or none.

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/rewriter.h"
#include "ops/channels_last.h"
#include "ops/region.h"
#include "ops/weight_cache.h"
#include "ops/window.h"

namespace plait {
namespace {

Shape Identity(int rank) { return AxisRange(0, rank); }

// A value, as the transposition of another.
struct Transposed {
  Value source;
  Shape permutation;
};

// Where the ops that work along some axes say which. If that operand is left out, it means the
// first so many: as many as `count_input` has elements over `per_axis`, or all of them.
struct AxesOperand {
  std::string_view type;
  int input;
  int count_input = -1;
  int per_axis = 1;
};

constexpr AxesOperand kAxesOperands[] = {{"Slice", 3, 1},  {"Pad", 3, 1, 2}, {"ReduceMean", 1},
                                         {"ReduceSum", 1}, {"ReduceMax", 1}, {"ReduceMin", 1},
                                         {"ReduceProd", 1}};

// For a value, the last transposition of it that the pass has emitted.
using Transpositions = std::unordered_map<Value, Value>;

class LayoutRule {
 public:
  LayoutRule(Rewriter& rewriter, Transpositions& emitted, const OpHandle& op)
      : rewriter_(rewriter),
        emitted_(emitted),
        graph_(rewriter.graph()),
        op_(op),
        result_(graph_.type(op.outputs[0])) {}

  Values Apply() {
    if (op_.inputs.empty() || op_.inputs[0] == kNoValue || result_.elements() == 0) return {};
    if (graph_.type(op_.inputs[0]).elements() == 0) return {};
    if (op_.def->elementwise) return SinkThroughElementwise();
    if (op_.Is("Conv") || op_.Is("MaxPool") || op_.Is("AveragePool")) return UseChannelsLast();
    if (op_.Is("Softmax") || op_.Is("LogSoftmax")) return UseLastAxis();
    if (op_.Is("Concat")) return SinkThroughAxis(op_.inputs.size());
    if (op_.Is("Split")) return SinkThroughAxis(1);
    if (op_.Is("Reshape") || op_.Is("Flatten") || op_.Is("Squeeze") || op_.Is("Unsqueeze")) {
      return SinkThroughReshape();
    }
    if (!IsTransposed(op_.inputs[0])) return {};
    if (op_.Is("Transpose")) return {Transpose(op_.inputs[0], PermutationOf(graph_, op_))};
    if (op_.Is("DynamicQuantizeLinear")) return SinkThroughQuantization();
    if (op_.Is("Pad") && MostlyPads()) return {};
    const auto* axes = std::ranges::find(kAxesOperands, op_.def->name, &AxesOperand::type);
    return axes == std::end(kAxesOperands) ? Values() : SinkThroughAxes(*axes);
  }

 private:
  bool IsTransposed(Value value) const { return rewriter_.Producer(value, "Transpose") != nullptr; }

  // `value` transposed by `permutation`, with any transposition that made it merged in.
  Transposed Compose(Value value, Dims permutation) const {
    const OpHandle* earlier = rewriter_.Producer(value, "Transpose");
    if (earlier == nullptr) return {value, {permutation.begin(), permutation.end()}};
    return {earlier->inputs[0], Permute(PermutationOf(graph_, *earlier), permutation)};
  }

  Transposed Look(Value value) const { return Compose(value, Identity(graph_.type(value).rank())); }

  // A value that holds `wanted` already, or kNoValue.
  Value Existing(const Transposed& wanted) const {
    const auto found = emitted_.find(wanted.source);
    if (found == emitted_.end() || !IsTransposed(found->second)) return kNoValue;
    return Look(found->second).permutation == wanted.permutation ? found->second : kNoValue;
  }

  // As broadcasting sees it.
  Value WithRank(Value value, size_t rank) {
    Shape shape = graph_.shape(value);
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return rewriter_.Reshape(value, shape);
  }

  Value Transpose(Value value, Dims permutation) {
    if (value == kNoValue) return value;
    if (const OpHandle* expand = rewriter_.Producer(value, "Expand")) {
      const Value seed =
          rewriter_.Transpose(WithRank(expand->inputs[0], permutation.size()), permutation);
      return rewriter_.Op("Expand",
                          {seed, rewriter_.IntList(Permute(graph_.shape(value), permutation))});
    }
    const Transposed merged = Compose(value, permutation);
    if (const Value existing = Existing(merged); existing != kNoValue) return existing;
    const Value result = rewriter_.Transpose(merged.source, merged.permutation);
    if (result != kNoValue && result != merged.source) emitted_[merged.source] = result;
    return result;
  }

  static bool MovesBytes(Dims shape, Shape permutation) {
    const auto unit = [&](int64_t axis) { return shape[axis] == 1; };
    return !std::is_sorted(permutation.begin(), std::ranges::remove_if(permutation, unit).begin());
  }

  // Whether undoing `permutation` on `value` costs nothing at run time.
  bool IsFreeToUndo(Value value, Dims permutation) const {
    const Transposed undone = Compose(value, InversePermutation(permutation));
    return graph_.constant(value) || rewriter_.Producer(value, "Expand") ||
           Existing(undone) != kNoValue ||
           !MovesBytes(graph_.shape(undone.source), undone.permutation);
  }

  // Emits the op on other inputs, and transposes its results back.
  Values Reissue(std::string_view type, Values inputs, const Attributes& changes,
                 Dims permutation) {
    Values outputs = rewriter_.Emit(
        type, {std::move(inputs), op_.attrs.With(changes), static_cast<int>(op_.outputs.size())});
    for (Value& output : outputs) output = Transpose(output, permutation);
    return outputs;
  }

  int64_t Axis(int64_t axis) const {
    return axis < 0 ? axis + graph_.type(op_.inputs[0]).rank() : axis;
  }

  // The channels-last kernels keep a table as long as a window is wide, and average with one
  // running float32 sum, which drifts. The reference tier does neither.
  bool HasALargeWindow() const {
    if (op_.Is("Conv")) return graph_.shape(op_.inputs[1]).back() > 1 << 16;
    double taps = 1;
    for (int64_t size : op_.attrs.IntList("kernel_shape")) taps *= static_cast<double>(size);
    return taps > (op_.Is("AveragePool") ? 1 << 10 : 1 << 16);
  }

  // Then it is better to move its input than a large result.
  bool MostlyPads() const {
    return result_.elements() > std::max<int64_t>(2 * graph_.type(op_.inputs[0]).elements(), 4096);
  }

  Values AverageWholeImages() {
    const Dims image = Dims(graph_.shape(op_.inputs[0])).subspan(2);
    const Window window = *ResolveWindow(op_.attrs, image, op_.attrs.IntList("kernel_shape"));
    const auto whole = [](const WindowAxis& axis) {
      return axis.kernel == axis.input && axis.output == 1 && axis.dilation == 1 &&
             axis.pad_begin == 0;
    };
    if (!std::ranges::all_of(window, whole)) return {};
    const auto [source, permutation] = Look(op_.inputs[0]);
    const Value axes = rewriter_.IntList(Dims(permutation).subspan(2));
    return {Transpose(rewriter_.Op("ReduceMean", {source, axes}), permutation)};
  }

  Values UseChannelsLast() {
    const int most_axes = op_.Is("Conv") ? 5 : 4;
    if (!IsFusible(result_.dtype, op_.place) || result_.rank() > most_axes ||
        op_.outputs.size() > 1) {
      return {};
    }
    if (HasALargeWindow()) return op_.Is("AveragePool") ? AverageWholeImages() : Values();
    Values inputs = {Transpose(op_.inputs[0], ToChannelsLast(result_.rank()))};
    Attributes attrs = op_.attrs;
    if (op_.Is("Conv")) {
      inputs.push_back(op_.inputs[1]);
      // Weights that change with every run are transposed once, for their gradients too.
      if (!WeightCache::Keeps(graph_.vars[inputs[1]])) {
        inputs[1] = Transpose(inputs[1], ToChannelsLast(result_.rank()));
        attrs = attrs.With({{"weights_last", 1}});
      }
    }
    Value image = rewriter_.Op("plait." + std::string(op_.def->name), inputs, attrs);
    if (op_.inputs.size() > 2) image = rewriter_.Op("Add", {image, op_.inputs[2]});
    return {Transpose(image, ToChannelsFirst(result_.rank()))};
  }

  Values UseLastAxis() {
    const int64_t axis = Axis(op_.attrs.Int("axis"));
    if (!IsFusible(result_.dtype, op_.place) || axis == result_.rank() - 1) return {};
    Shape to_last = Identity(result_.rank());
    std::rotate(to_last.begin() + axis, to_last.begin() + axis + 1, to_last.end());
    return Reissue(op_.def->name, {Transpose(op_.inputs[0], to_last)}, {{"axis", int64_t{-1}}},
                   InversePermutation(to_last));
  }

  Values SinkThroughElementwise() {
    Value leader = kNoValue;
    for (Value input : op_.inputs) {
      if (graph_.shape(input) == result_.shape && IsTransposed(input)) {
        leader = std::max(leader, input);
      }
    }
    if (leader == kNoValue) {
      const Value hoisted = HoistAboveReshape(op_.inputs);
      return hoisted == kNoValue ? Values() : Values{hoisted};
    }
    const Shape permutation = Look(leader).permutation;
    const auto follows = [&](Value input) {
      return graph_.type(input).elements() < result_.elements() ||
             (graph_.shape(input) == result_.shape && IsFreeToUndo(input, permutation));
    };
    if (!std::ranges::all_of(op_.inputs, follows)) return {};

    Values inputs = op_.inputs;
    for (Value& input : inputs) {
      if (graph_.type(input).elements() == 1) continue;
      input = Transpose(WithRank(input, result_.rank()), InversePermutation(permutation));
    }
    const Value hoisted = HoistAboveReshape(inputs);
    if (hoisted != kNoValue) return {Transpose(hoisted, permutation)};
    return Reissue(op_.def->name, inputs, {}, permutation);
  }

  Values SinkThroughQuantization() {
    const auto [source, permutation] = Look(op_.inputs[0]);
    Values outputs = rewriter_.Emit(*op_.def, {{source}, op_.attrs, 3});
    outputs[0] = Transpose(outputs[0], permutation);
    return outputs;
  }

  // An op on one tensor and scalars does not care for its shape, and may then join its producer.
  Value HoistAboveReshape(Values inputs) {
    const OpHandle* reshape = nullptr;
    for (Value& input : inputs) {
      if (input != kNoValue && graph_.type(input).rank() == 0) continue;
      if (input == kNoValue || reshape != nullptr) return kNoValue;
      reshape = rewriter_.SoleProducer(input, "Reshape");
      if (reshape == nullptr) return kNoValue;
      input = reshape->inputs[0];
    }
    if (reshape == nullptr) return kNoValue;
    return rewriter_.Reshape(rewriter_.Op(op_.def->name, inputs, op_.attrs),
                             graph_.shape(reshape->outputs[0]));
  }

  // For an op with an `axis` attribute, whose first `tensors` inputs have the rank of its results.
  Values SinkThroughAxis(size_t tensors) {
    Values inputs = op_.inputs;
    const absl::Span<Value> data = absl::MakeSpan(inputs).first(tensors);
    const auto leader = std::ranges::find_if(data, [&](Value v) { return IsTransposed(v); });
    if (leader == data.end()) return {};
    const Shape permutation = Look(*leader).permutation;
    if (!std::ranges::all_of(data, [&](Value v) { return IsFreeToUndo(v, permutation); }))
      return {};
    for (Value& input : data) input = Transpose(input, InversePermutation(permutation));
    return Reissue(op_.def->name, inputs, {{"axis", permutation[Axis(op_.attrs.Int("axis"))]}},
                   permutation);
  }

  Values SinkThroughAxes(const AxesOperand& where) {
    const auto [source, permutation] = Look(op_.inputs[0]);
    Values inputs = op_.inputs;
    inputs.resize(std::max<size_t>(inputs.size(), where.input + 1), kNoValue);
    Ints axes;
    if (inputs[where.input] != kNoValue) {
      axes = graph_.constant(inputs[where.input])->ToInts();
    } else if (where.count_input >= 0) {
      axes.resize(graph_.type(inputs[where.count_input]).elements() / where.per_axis);
      std::iota(axes.begin(), axes.end(), 0);
    }
    for (int64_t& axis : axes) axis = permutation[Axis(axis)];
    inputs[0] = source;
    inputs[where.input] = rewriter_.IntList(axes);
    if (op_.attrs.Find("keepdims") == nullptr)
      return Reissue(op_.def->name, inputs, {}, permutation);
    const Value kept = Reissue(op_.def->name, inputs, {{"keepdims", int64_t{1}}}, permutation)[0];
    return {rewriter_.Reshape(kept, result_.shape)};
  }

  // A reshape maps runs of axes to runs of axes. The runs keep the order that they have in memory,
  // so only the axes within a run may have to move now.
  Values SinkThroughReshape() {
    if (const OpHandle* earlier = rewriter_.Producer(op_.inputs[0], "Reshape")) {
      return {rewriter_.Reshape(earlier->inputs[0], result_.shape)};
    }
    if (!IsTransposed(op_.inputs[0])) return {};
    const auto [source, permutation] = Look(op_.inputs[0]);
    const Shape& from = graph_.shape(op_.inputs[0]);
    const Shape& to = result_.shape;

    Shape gather;  // Axes of the source, then axes of the result, in their new order in memory.
    Shape stored;
    struct Run {
      Shape source_axes, result_axes;
    };
    std::vector<Run> runs;
    int64_t taken = 1;
    int64_t given = 1;
    for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
      if (i < from.size() && from[i] == 1) {
        gather.push_back(permutation[i++]);
      } else if (j < to.size() && to[j] == 1) {
        stored.push_back(static_cast<int64_t>(j++));
      } else if (taken <= given) {
        if (taken == given) runs.emplace_back();
        runs.back().source_axes.push_back(permutation[i]);
        taken *= from[i++];
      } else {
        runs.back().result_axes.push_back(static_cast<int64_t>(j));
        given *= to[j++];
      }
    }
    std::ranges::sort(runs, {}, [](const Run& run) { return std::ranges::max(run.source_axes); });
    for (const Run& run : runs) {
      gather.insert(gather.end(), run.source_axes.begin(), run.source_axes.end());
      stored.insert(stored.end(), run.result_axes.begin(), run.result_axes.end());
    }
    if (!MovesBytes(to, stored)) stored = Identity(result_.rank());

    Value moved = MovesBytes(graph_.shape(source), gather) ? Transpose(source, gather) : source;
    if (moved == kNoValue) return {};
    if (const OpHandle* earlier = rewriter_.Producer(moved, "Reshape")) moved = earlier->inputs[0];
    return {Transpose(rewriter_.Reshape(moved, Permute(to, stored)), InversePermutation(stored))};
  }

  Rewriter& rewriter_;
  Transpositions& emitted_;
  const Graph& graph_;
  const OpHandle& op_;
  const TensorType& result_;
};

}  // namespace

absl::Status PropagateLayout(Graph& graph) {
  Transpositions emitted;
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) {
    return LayoutRule(rewriter, emitted, op).Apply();
  });
}

}  // namespace plait
