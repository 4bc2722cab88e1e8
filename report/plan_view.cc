#include "report/plan_view.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/printable.h"
#include "graph/dump.h"
#include "report/plan_text.h"
#include "report/waits.h"

namespace plait {
namespace {

// A graph may hold values that nothing mentions, and a block ops that a segment has not.
class ViewBuilder {
 public:
  ViewBuilder(const Graph& graph, const Plan& plan)
      : graph_(graph), plan_(plan), labels_(Labels(graph)) {}

  PlanView Build(absl::Span<const std::string> output_names) && {
    for (Value input : graph_.inputs) IndexOfValue(input);
    for (const Strand& strand : plan_.strands) AddStrand(strand);
    for (const auto& [from, to, kind] : WaitsOf(plan_)) view_.waits.push_back({from, to, kind});
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Value output = plan_.outputs[i];
      const std::string& name = output_names.empty() ? labels_[output] : output_names[i];
      view_.results.push_back({Printable(name), IndexOfValue(output), /*is_state=*/false});
    }
    for (const Commit& commit : graph_.commits) {
      view_.results.push_back(
          {Printable(StateLabel(graph_, commit)), IndexOfValue(commit.value), /*is_state=*/true});
    }
    AddArenas();
    view_.live_bytes = plan_.live_bytes;
    return std::move(view_);
  }

 private:
  int IndexOfValue(Value value) {
    static constexpr std::array kKinds = {"computed", "input", "state", "constant", "dummy"};
    const auto [index, is_new] = values_.try_emplace(value, view_.values.size());
    if (is_new) {
      const VarHandle& var = graph_.vars[value];
      view_.values.push_back(
          {Printable(labels_[value]), var.kind == VarKind::kDummy ? "" : var.type.ToString(),
           kKinds[static_cast<int>(var.kind)], LocationText(plan_, plan_.locations[value])});
    }
    return index->second;
  }

  int IndexOfSource(int origin) {
    const auto [index, is_new] = sources_.try_emplace(origin, view_.sources.size());
    if (is_new) view_.sources.push_back(SourceOf(graph_, origin));
    return index->second;
  }

  void AddStrand(const Strand& strand) {
    for (int index = strand.begin; index < strand.end; ++index) {
      const Step& step = plan_.steps[index];
      const OpHandle& op = graph_.ops[step.op];
      PlanView::Step shown = {.type = Printable(op.def->name),
                              .call = Printable(CallText(graph_, op, labels_)),
                              .strand = static_cast<int>(view_.strands.size()),
                              .position = step.op};
      for (int origin : op.origins) shown.sources.push_back(IndexOfSource(origin));
      ForEachDependency(op, [&](Value input) { shown.inputs.push_back(IndexOfValue(input)); });
      for (Value output : op.outputs) shown.outputs.push_back(IndexOfValue(output));
      if (step.kernel != nullptr) {
        const Cost cost = CostOf(graph_.ContextOf(op));
        shown.kernel = KernelText(*step.kernel);
        shown.flops = cost.flops;
        shown.bytes = cost.bytes;
      }
      view_.steps.push_back(std::move(shown));
    }
    view_.strands.push_back({plan_.PlaceOf(strand).ToString(),
                             strand.stream == kHostStream ? "" : StreamText(plan_, strand.stream),
                             strand.commits});
  }

  // For each value, the largest of those that it shares its elements with.
  std::vector<Value> Wholes() const {
    std::vector<Value> wholes(plan_.locations.size());
    std::iota(wholes.begin(), wholes.end(), 0);
    const auto find = [&](Value value) {
      while (wholes[value] != value) value = wholes[value] = wholes[wholes[value]];
      return value;
    };
    for (const Alias& alias : plan_.aliases) {
      Value part = find(alias.part);
      Value whole = find(alias.whole);
      if (plan_.locations[part].bytes > plan_.locations[whole].bytes) std::swap(part, whole);
      wholes[part] = whole;
    }
    for (Value value = 0; value < std::ssize(wholes); ++value) wholes[value] = find(value);
    return wholes;
  }

  void AddArenas() {
    std::map<int, PlanView::Arena> arenas;  // By buffer.
    for (int i = 0; i < std::ssize(plan_.buffers); ++i) {
      const PlanBuffer& buffer = plan_.buffers[i];
      if (buffer.kind != BufferKind::kArena || buffer.bytes == 0) continue;
      arenas[i] = {BufferText(buffer), buffer.bytes};
    }
    const std::vector<Value> wholes = Wholes();
    std::unordered_map<Value, size_t> blocks;
    const auto touch = [&](Value value, int step) {
      if (value == kNoValue) return;
      const Location& where = plan_.locations[wholes[value]];
      if (where.bytes == 0 || !arenas.contains(where.buffer)) return;
      std::vector<PlanView::Block>& all = arenas[where.buffer].blocks;
      const auto [index, is_new] = blocks.try_emplace(wholes[value], all.size());
      if (is_new) all.push_back({Printable(labels_[wholes[value]]), where.offset, where.bytes});
      std::vector<int>& steps = all[index->second].steps;
      if (steps.empty() || steps.back() != step) steps.push_back(step);
    };
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& step = plan_.steps[index];
      if (step.kernel == nullptr) continue;
      for (Value input : step.inputs) touch(input, index);
      for (Value output : step.outputs) touch(output, index);
      if (const auto [buffer, offset, bytes] = step.scratch; bytes > 0) {
        arenas[buffer].blocks.push_back({"scratch", offset, bytes, {index}});
      }
    }
    for (auto& [buffer, arena] : arenas) view_.arenas.push_back(std::move(arena));
  }

  const Graph& graph_;
  const Plan& plan_;
  const std::vector<std::string> labels_;
  std::unordered_map<Value, int> values_;
  std::unordered_map<int, int> sources_;
  PlanView view_;
};

// Threads come first, numbered as they appear, and then streams.
void AddSpans(PlanView& view, const Timeline& timeline) {
  if (timeline.spans.empty()) return;
  const auto start = std::ranges::min(timeline.spans, {}, &Timeline::Span::begin).begin;
  const auto nanos = [&](auto time) {
    return std::chrono::duration<double, std::nano>(time - start).count();
  };
  std::map<int, int> threads;
  std::map<std::string_view, int> streams;
  const auto stream_of = [&](int step) -> std::string_view {
    return view.strands[view.steps[step].strand].stream;
  };
  for (const Timeline::Span& span : timeline.spans) {
    if (span.stream != nullptr) {
      streams[stream_of(span.step)];
    } else if (threads.try_emplace(span.thread, threads.size()).second) {
      view.lanes.push_back(absl::StrCat("thread ", view.lanes.size()));
    }
  }
  for (auto& [name, lane] : streams) {
    lane = static_cast<int>(view.lanes.size());
    view.lanes.emplace_back(name);
  }
  for (const Timeline::Span& span : timeline.spans) {
    const int lane = span.stream != nullptr ? streams[stream_of(span.step)] : threads[span.thread];
    view.spans.push_back({span.step, lane, span.is_main(), nanos(span.begin), nanos(span.end)});
  }
}

std::vector<int> CriticalPath(const PlanView& view) {
  struct Chain {
    double nanos = 0;
    int last = -1;  // A step.
  };
  std::vector<Chain> to_values(view.values.size());
  std::vector<int> before(view.steps.size());
  Chain longest;
  for (int index = 0; index < std::ssize(view.steps); ++index) {
    const PlanView::Step& step = view.steps[index];
    Chain chain;
    for (int input : step.inputs) {
      if (to_values[input].nanos > chain.nanos) chain = to_values[input];
    }
    before[index] = chain.last;
    chain = {chain.nanos + step.nanos, index};
    for (int output : step.outputs) to_values[output] = chain;
    if (chain.nanos > longest.nanos) longest = chain;
  }
  std::vector<int> path;
  for (int step = longest.last; step >= 0; step = before[step]) path.push_back(step);
  std::ranges::reverse(path);
  return path;
}

}  // namespace

PlanView ViewOf(const Graph& graph, const Plan& plan, absl::Span<const std::string> output_names,
                const Profiler* profiler) {
  PlanView view = ViewBuilder(graph, plan).Build(output_names);
  if (profiler == nullptr) return view;
  for (size_t i = 0; i < view.steps.size(); ++i) {
    view.steps[i].nanos = profiler->NanosPerCall(graph, plan.steps[i].op);
  }
  AddSpans(view, profiler->TypicalTimeline(plan));
  view.critical_path = CriticalPath(view);
  return view;
}

}  // namespace plait
