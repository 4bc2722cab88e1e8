#include "executor/nan_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "graph/dump.h"
#include "tensor/sequence.h"

namespace plait {
namespace {

// What a value held. Only floats have anything.
struct Contents {
  explicit Contents(const Tensor& value) {
    if (!IsFloat(value.dtype())) return;
    const std::vector<double> elements = value.ToDoubles();
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      if (std::isnan(elements[i]) && nans++ == 0) first_nan = i;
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
      if (contents_[value] || !IsFloat(graph_.type(value).dtype)) return absl::OkStatus();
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
    const std::vector<Value> sources = SourcesOf(&Contents::nans);
    Values ends = graph_.outputs;
    for (const Commit& commit : graph_.commits) ends.push_back(commit.value);
    if (failed_ != nullptr) ends = failed_->inputs;
    Value spreading = kNoValue;
    for (Value end : ends) {
      if (end != kNoValue) spreading = Earlier(spreading, sources[end]);
    }
    Value first = spreading;
    for (size_t i = 0; spreading == kNoValue && i < sources.size(); ++i) {
      first = Earlier(first, sources[i]);
    }
    if (first == kNoValue) return std::nullopt;
    return NanSource{Describe(first), producers_[first] >= 0, spreading != kNoValue};
  }

 private:
  // In the order of their ops. What no op writes comes first.
  Value Earlier(Value a, Value b) const {
    if (a == kNoValue || b == kNoValue) return a == kNoValue ? b : a;
    return producers_[b] < producers_[a] ? b : a;
  }

  // For each value that has such elements, the earliest value that they can have come from.
  std::vector<Value> SourcesOf(int64_t Contents::* count) const {
    std::vector<Value> sources(contents_.size(), kNoValue);
    for (Value value = 0; value < std::ssize(contents_); ++value) {
      if (contents_[value] && (*contents_[value]).*count > 0) sources[value] = value;
    }
    for (size_t index = 0; index < graph_.ops.size(); ++index) {
      const OpHandle& op = graph_.ops[index];
      Value inherited = kNoValue;
      for (int i = 0; i < std::ssize(op.inputs); ++i) {
        if (op.Reads(i)) inherited = Earlier(inherited, sources[op.inputs[i]]);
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
    const std::vector<std::string> labels = Labels(graph_);
    const Contents& contents = *contents_[source];
    const std::string where =
        absl::StrFormat("%d of the %d elements of %s, the first at %s", contents.nans,
                        graph_.type(source).elements(), labels[source],
                        PositionOf(contents.first_nan, graph_.shape(source)));
    if (producers_[source] < 0) {
      return absl::StrCat(KindOf(source), " holds NaN before any op reads it: ", where);
    }
    const OpHandle& op = graph_.ops[producers_[source]];
    std::string text = absl::StrCat(graph_.Describe(op.origins), " yields the first NaN: ", where);
    const std::vector<Value> overflows = SourcesOf(&Contents::infinities);
    constexpr int kMostOperands = 4;
    for (int i = 0; i < std::min<int>(std::ssize(op.inputs), kMostOperands); ++i) {
      if (!op.Reads(i)) continue;
      const Value input = op.inputs[i];
      const std::optional<Contents>& held = contents_[input];
      if (!held || std::isnan(held->least)) continue;
      if (std::ranges::count(absl::MakeSpan(op.inputs).first(i), input) > 0) continue;
      absl::StrAppendFormat(&text, "\n  operand %s is from %g to %g", labels[input], held->least,
                            held->greatest);
      if (overflows[input] == kNoValue || producers_[overflows[input]] < 0) continue;
      absl::StrAppend(&text, "; its first infinity comes from ",
                      graph_.Describe(graph_.ops[producers_[overflows[input]]].origins));
    }
    return text;
  }

  const char* KindOf(Value value) const {
    const VarKind kind = graph_.vars[value].kind;
    return kind == VarKind::kState ? "state" : kind == VarKind::kInput ? "an input" : "a constant";
  }

  const Graph& graph_;
  const std::vector<int> producers_;
  std::vector<bool> only_aliases_;  // By op: it has no kernel.
  Values aliased_;                  // What such ops read and no op writes, until it has been noted.
  std::vector<std::optional<Contents>> contents_;  // Of the floats that kernels read or wrote.
  const OpHandle* failed_ = nullptr;
};

}  // namespace

bool HasNan(const Tensor& value) {
  return IsSequence(value) ? std::ranges::any_of(ItemsOf(value), HasNan) : Contents(value).nans > 0;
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
