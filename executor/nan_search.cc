#include "executor/nan_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "device/printable.h"
#include "graph/dump.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"

namespace plait {
namespace {

// Its elements, or their real and imaginary parts.
std::vector<double> NumbersOf(const Tensor& value) {
  if (!IsNarrow(value.dtype())) return PartsOf(value).ToDoubles();
  std::vector<double> numbers(value.elements());
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = FromNarrow(value.dtype(), value.data<uint8_t>()[i]);
  }
  return numbers;
}

// What a value held.
struct Census {
  explicit Census(const Tensor& value) {
    if (!MayHoldNan(value.dtype())) return;
    const std::vector<double> elements = NumbersOf(value);
    const int64_t parts = IsComplex(value.dtype()) ? 2 : 1;
    for (int64_t i = 0, last_nan = -1; i < std::ssize(elements); ++i) {
      if (std::isnan(elements[i]) && std::exchange(last_nan, i / parts) != i / parts) {
        if (nans++ == 0) first_nan = last_nan;
      }
      infinities += std::isinf(elements[i]) ? 1 : 0;
      least = std::fmin(least, elements[i]);
      greatest = std::fmax(greatest, elements[i]);
    }
  }

  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t first_nan = 0;
  double least = std::numeric_limits<double>::quiet_NaN();
  double greatest = std::numeric_limits<double>::quiet_NaN();
};

// "[1,0]" for element 3 of a 2x3 tensor.
std::string PositionOf(int64_t element, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
    position[axis] = element % shape[axis];
  }
  return absl::StrCat("[", absl::StrJoin(position, ","), "]");
}

class NanSearch {
 public:
  NanSearch(const Graph& graph, const Plan& plan)
      : graph_(graph),
        producers_(graph.Producers()),
        only_aliases_(graph.ops.size()),
        contents_(graph.vars.size()) {
    for (const Step& step : plan.steps) {
      if (step.kernel != nullptr) continue;
      only_aliases_[step.op] = true;
      const OpHandle& op = graph.ops[step.op];
      for (int i = 0; i < std::ssize(op.inputs); ++i) {
        if (op.Reads(i) && producers_[op.inputs[i]] < 0) aliased_.push_back(op.inputs[i]);
      }
    }
  }

  absl::Status Visit(const Step& step, Executor::StepAccess access) {
    const OpHandle& op = graph_.ops[step.op];
    const auto note = [&](Value value) -> absl::Status {
      if (contents_[value] || !MayHoldNan(graph_.type(value).dtype)) return absl::OkStatus();
      const Tensor* constant = graph_.constant(value);
      ASSIGN_OR_RETURN(const Tensor elements, constant ? constant->Dense() : access.read(value));
      contents_[value].emplace(elements);
      return absl::OkStatus();
    };
    for (Value value : std::exchange(aliased_, {})) RETURN_IF_ERROR(note(value));
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (op.Reads(i)) RETURN_IF_ERROR(note(op.inputs[i]));
    }
    if (const absl::Status status = access.run(); !status.ok()) {
      failed_ = &op;
      return status;
    }
    for (Value output : op.outputs) RETURN_IF_ERROR(note(output));
    return absl::OkStatus();
  }

  std::optional<NanSource> Conclude() const {
    Values to_outputs = graph_.outputs;
    Values to_state;
    for (const Commit& commit : graph_.commits) to_state.push_back(commit.value);
    if (failed_ != nullptr) {
      to_outputs.clear();
      to_state = failed_->Is("plait.RequireFinite") ? failed_->inputs : Values();
    }
    const std::vector<Value> sources = SourcesOf(&Census::nans);
    const auto first_for = [&](const Values& ends) {
      Value first = kNoValue;
      for (Value end : ends) first = Preferred(first, sources[end]);
      return first;
    };
    const Value for_outputs = first_for(to_outputs);
    const Value for_state = first_for(to_state);
    Value source = Preferred(for_outputs, for_state);
    if (source == kNoValue) {
      for (Value any : sources) source = Preferred(source, any);
    }
    if (source == kNoValue) return std::nullopt;
    return NanSource{Describe(source), IsMade(source), source == for_outputs, source == for_state};
  }

 private:
  // By an op, during the run or when it was folded.
  bool IsMade(Value value) const {
    const VarHandle& var = graph_.vars[value];
    if (var.kind != VarKind::kConstant) return var.kind == VarKind::kComputed;
    if (const int op = UsersOpThatAssigns(var.name); op >= 0) {
      return !graph_.block->ops[op].inputs.empty();
    }
    return std::ranges::count(graph_.program->constants, var.name, &NamedTensor::name) == 0;
  }

  // -1 if there is none.
  int UsersOpThatAssigns(std::string_view name) const {
    const std::vector<Op>& ops = graph_.block->ops;
    const auto found = std::ranges::find_if(
        ops, [&](const Op& op) { return std::ranges::count(op.outputs, name) > 0; });
    return name.empty() || found == ops.end() ? -1 : static_cast<int>(found - ops.begin());
  }

  // Of two sources, one that a kernel wrote, and then the earlier.
  Value Preferred(Value a, Value b) const {
    if (a == kNoValue || b == kNoValue) return a == kNoValue ? b : a;
    const auto rank = [&](Value value) {
      return std::pair(producers_[value] < 0, producers_[value]);
    };
    return rank(b) < rank(a) ? b : a;
  }

  // For each value that has such elements, the one that they are taken to have come from.
  std::vector<Value> SourcesOf(int64_t Census::* count) const {
    std::vector<Value> sources(contents_.size(), kNoValue);
    for (Value value = 0; value < std::ssize(contents_); ++value) {
      if (contents_[value] && (*contents_[value]).*count > 0) sources[value] = value;
    }
    for (size_t index = 0; index < graph_.ops.size(); ++index) {
      const OpHandle& op = graph_.ops[index];
      Value inherited = kNoValue;
      for (int i = 0; i < std::ssize(op.inputs); ++i) {
        if (op.Reads(i)) inherited = Preferred(inherited, sources[op.inputs[i]]);
      }
      for (Value output : op.outputs) {
        const bool has_them =
            contents_[output] ? sources[output] != kNoValue : only_aliases_[index];
        if (has_them && inherited != kNoValue) sources[output] = inherited;
      }
    }
    return sources;
  }

  std::string Describe(Value source) const {
    std::vector<std::string> labels = Labels(graph_);
    for (Value value = 0; value < std::ssize(labels); ++value) {
      labels[value] =
          labels[value].empty() ? graph_.type(value).ToString() : Printable(labels[value]);
    }
    const Census& contents = *contents_[source];
    const std::string where = absl::StrCat(
        contents.nans, " of the ", graph_.type(source).elements(), " elements of ", labels[source],
        ", the first at ", PositionOf(contents.first_nan, graph_.shape(source)));
    if (producers_[source] < 0) return absl::StrCat(WhenGiven(source), ": ", where);
    const OpHandle& op = graph_.ops[producers_[source]];
    std::string text = absl::StrCat(graph_.Describe(op.origins), " yields the first NaN: ", where);
    const std::vector<Value> overflows = SourcesOf(&Census::infinities);
    constexpr int kMostOperands = 4;
    for (int i = 0; i < std::min<int>(std::ssize(op.inputs), kMostOperands); ++i) {
      if (!op.Reads(i)) continue;
      const Value input = op.inputs[i];
      const std::optional<Census>& held = contents_[input];
      if (!held || std::isnan(held->least)) continue;
      if (std::ranges::count(absl::MakeSpan(op.inputs).first(i), input) > 0) continue;
      absl::StrAppend(&text, "\n  operand ", labels[input], " is from ", held->least, " to ",
                      held->greatest);
      if (overflows[input] == kNoValue || producers_[overflows[input]] < 0) continue;
      absl::StrAppend(&text, "; its first infinity comes from ",
                      graph_.Describe(graph_.ops[producers_[overflows[input]]].origins));
    }
    return text;
  }

  // What to say of a source that no kernel wrote.
  std::string WhenGiven(Value source) const {
    const VarHandle& var = graph_.vars[source];
    if (!IsMade(source)) {
      return absl::StrCat(var.kind == VarKind::kState   ? "state"
                          : var.kind == VarKind::kInput ? "an input"
                                                        : "a constant",
                          " holds NaN before any op reads it");
    }
    if (const int op = UsersOpThatAssigns(var.name); op >= 0) {
      return graph_.Describe({op}) + " yields NaN from constants alone";
    }
    const auto reader = std::ranges::find_if(
        graph_.ops, [&](const OpHandle& op) { return std::ranges::count(op.inputs, source) > 0; });
    return graph_.Describe(reader->origins) + " gets NaN from folding its constants";
  }

  const Graph& graph_;
  const std::vector<int> producers_;
  std::vector<bool> only_aliases_;  // By op: it has no kernel.
  Values aliased_;                  // What such ops read and no op writes, until it has been noted.
  std::vector<std::optional<Census>> contents_;  // Of the floats that kernels read or wrote.
  const OpHandle* failed_ = nullptr;
};

}  // namespace

bool MayHoldNan(DType dtype) {
  return IsElement(dtype) && (IsFloat(PartOf(dtype)) || IsNarrowFloat(dtype));
}

bool HasNan(const Tensor& value) {
  return IsSequence(value) ? std::ranges::any_of(ItemsOf(value), HasNan) : Census(value).nans > 0;
}

absl::StatusOr<std::optional<NanSource>> FindNan(const Executor& executor,
                                                 absl::Span<const Tensor> inputs) {
  NanSearch search(executor.graph(), executor.plan());
  const absl::Status status = executor.StepThrough(
      inputs, [&](const Step& step, auto access) { return search.Visit(step, access); });
  std::optional<NanSource> source = search.Conclude();
  if (!source) RETURN_IF_ERROR(status);
  return source;
}

}  // namespace plait
