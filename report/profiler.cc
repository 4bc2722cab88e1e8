#include "report/profiler.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "device/printable.h"
#include "report/plan_text.h"

namespace plait {
namespace {

constexpr int64_t kMostTimelines = 200;

size_t IndexOfMedian(absl::Span<const double> values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto middle = order.begin() + (std::ssize(order) - 1) / 2;
  std::ranges::nth_element(order, middle, {}, [&](size_t i) { return values[i]; });
  return *middle;
}

bool IsOfCommit(const Plan& plan, const Timeline& timeline) {
  const auto commit = std::ranges::find(plan.strands, true, &Strand::commits);
  return commit != plan.strands.end() && timeline.spans[0].step >= commit->begin;
}

}  // namespace

SourceOp SourceOf(const Graph& graph, int origin) {
  const Op& op = graph.block->ops[origin];
  return {op.name.empty() ? absl::StrCat("#", origin) : Printable(op.name), Printable(op.type),
          Printable(op.location)};
}

Profiler::Profiler(absl::Span<const Plan* const> plans) {
  for (const Plan* plan : plans) timelines_[plan];
}

Profiler::Key Profiler::KeyOf(const Graph& graph, int op) {
  return {graph.block, op, graph.ops[op].def, graph.ops[op].origins};
}

OpTime& Profiler::Count(const Graph& graph, int op, const Timeline::Span& span) {
  const auto [index, is_new] = indices_.try_emplace(KeyOf(graph, op), tallies_.size());
  if (is_new) {
    OpTime& time = tallies_.emplace_back().total;
    for (int origin : graph.ops[op].origins) time.sources.push_back(SourceOf(graph, origin));
    time.type = Printable(graph.ops[op].def->name);
  }
  Tally& tally = tallies_[index->second];
  const double nanos = std::chrono::duration<double, std::nano>(span.end - span.begin).count();
  tally.nanos.resize(runs());
  tally.nanos.back() += nanos;
  totals_.back() += nanos;
  ++tally.total.calls;
  return tally.total;
}

void Profiler::RecordPlan(const Graph& graph, const Plan& plan, const Timeline& timeline) {
  for (const Timeline::Span& span : timeline.spans) {
    if (!span.is_main()) continue;
    const Step& step = plan.steps[span.step];
    const OpHandle& op = graph.ops[step.op];
    OpTime& time = Count(graph, step.op, span);
    const Cost cost = CostOf(graph.ContextOf(op));
    time.flops += cost.flops;
    time.bytes += cost.bytes;
    if (time.calls > 1) continue;
    time.kernel = KernelText(*step.kernel);
    time.place = op.place.ToString();
    time.result = graph.type(op.outputs[0]).ToString();
  }

  const auto kept = timelines_.find(&plan);
  if (kept == timelines_.end() || timeline.spans.empty() || runs() > kMostTimelines) return;
  kept->second.resize(runs());
  std::vector<Timeline::Span>& spans = kept->second.back().spans;
  if (spans.empty() || IsOfCommit(plan, timeline)) {
    spans.insert(spans.end(), timeline.spans.begin(), timeline.spans.end());
  }
}

void Profiler::RecordOp(const Graph& graph, const Timeline::Span& span) {
  OpTime& time = Count(graph, span.step, span);
  time.kernel = "between plans";
  time.place = Place().ToString();
}

OpTime Profiler::Tally::Typical(int64_t runs) const {
  OpTime time = total;
  for (double* sum : {&time.calls, &time.flops, &time.bytes}) *sum /= static_cast<double>(runs);
  std::vector<double> each = nanos;
  each.resize(runs);
  time.nanos = each[IndexOfMedian(each)];
  return time;
}

std::vector<OpTime> Profiler::Times() const {
  std::vector<OpTime> times;
  for (const Tally& tally : tallies_) times.push_back(tally.Typical(runs()));
  std::ranges::stable_sort(times, std::greater(), &OpTime::nanos);
  return times;
}

double Profiler::NanosPerCall(const Graph& graph, int op) const {
  const auto index = indices_.find(KeyOf(graph, op));
  if (index == indices_.end()) return 0;
  const OpTime time = tallies_[index->second].Typical(runs());
  return time.nanos / time.calls;
}

Timeline Profiler::TypicalTimeline(const Plan& plan) const {
  const std::vector<Timeline>& timelines = timelines_.at(&plan);
  if (timelines.empty()) return {};
  return timelines[IndexOfMedian(absl::MakeSpan(totals_).first(timelines.size()))];
}

}  // namespace plait
