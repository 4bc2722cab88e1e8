#include "report/trace_recorder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "report/plan_text.h"
#include "report/waits.h"

namespace plait {
namespace {

// The types of an op's first operands and first result, and the user's ops behind it.
std::string Detail(const Graph& graph, const OpHandle& op) {
  std::string text;
  for (int i = 0; i < std::min<int>(std::ssize(op.inputs), 2); ++i) {
    if (op.Reads(i)) absl::StrAppend(&text, graph.type(op.inputs[i]).ToString(), " ");
  }
  return absl::StrCat(text, "-> ", graph.type(op.outputs[0]).ToString(), "; ",
                      graph.Describe(op.origins));
}

std::string ThreadLane(const Timeline::Span& span) { return absl::StrCat("thread ", span.thread); }

class TraceRecorder final : public Recorder {
 public:
  explicit TraceRecorder(std::shared_ptr<Trace> trace) : trace_(std::move(trace)) {}

  bool WantsMore() const override { return trace_->room() > 0; }

  void RecordPlan(const Graph& graph, const Plan& plan, const Timeline& timeline) override {
    std::vector<Trace::Span> spans;
    std::vector<int> by_step(plan.steps.size(), -1);  // Its main span, or else its queueing.
    const size_t room = trace_->room();
    for (auto strand = plan.strands.begin(); const Timeline::Span& span : timeline.spans) {
      if (spans.size() == room) break;
      while (strand->end <= span.step) ++strand;
      if (span.is_main() || by_step[span.step] < 0) by_step[span.step] = std::ssize(spans);
      const OpHandle& op = graph.ops[plan.steps[span.step].op];
      spans.push_back({span.stream == nullptr
                           ? ThreadLane(span)
                           : trace_->LaneOf(span.stream, StreamText(plan, strand->stream)),
                       absl::StrCat(span.role == Timeline::Role::kQueues  ? "queue "
                                    : span.role == Timeline::Role::kHelps ? "part of "
                                                                          : "",
                                    op.def->name),
                       Detail(graph, op), span.begin, span.end});
    }
    for (const auto& [from, to, kind] : WaitsOf(plan)) {
      if (by_step[from] < 0 || by_step[to] < 0) continue;
      Trace::Span& waiter = spans[by_step[to]];
      if (spans[by_step[from]].lane != waiter.lane) waiter.waits.emplace_back(by_step[from], kind);
    }
    trace_->Add(std::move(spans));
  }

  void RecordOp(const Graph& graph, const Timeline::Span& span) override {
    if (!WantsMore()) return;
    const OpHandle& op = graph.ops[span.step];
    trace_->Add({{ThreadLane(span), std::string(op.def->name), graph.Describe(op.origins),
                  span.begin, span.end}});
  }

 private:
  const std::shared_ptr<Trace> trace_;
};

}  // namespace

std::unique_ptr<Recorder> RecorderFor(std::shared_ptr<Trace> trace) {
  return trace ? std::make_unique<TraceRecorder>(std::move(trace)) : nullptr;
}

}  // namespace plait
