#include "executor/run_timer.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>

namespace plait {

Timeline::Span SpanSince(Timeline::Clock::time_point begin, int step, Timeline::Role role) {
  static thread_local const int thread = gettid();
  return {step, role, thread, begin, Timeline::Clock::now()};
}

// Notes the parts of one step that threads other than its own do.
class RunTimer::WatchedPool final : public ThreadPool {
 public:
  WatchedPool(RunTimer& timer, int step, ThreadPool& pool)
      : timer_(timer), step_(step), pool_(pool) {}

  int threads() const override { return pool_.threads(); }
  void RunTasks(int first, absl::FunctionRef<void(int, TaskSpawner&)> body) override {
    pool_.RunTasks(first, body);
  }
  void Enter(absl::FunctionRef<void()> body) override { pool_.Enter(body); }
  void* ThreadMemory(size_t bytes) override { return pool_.ThreadMemory(bytes); }

 private:
  void Fork(int count, absl::FunctionRef<void(int)> body) override {
    pool_.ParallelFor(count, [&](int part) {
      if (std::this_thread::get_id() == owner_) return body(part);
      const auto begin = Timeline::Clock::now();
      body(part);
      const size_t slot = timer_.helps_made_++;
      if (slot >= timer_.helps_.size()) return;
      timer_.helps_[slot] = SpanSince(begin, step_, Timeline::Role::kHelps);
    });
  }

  RunTimer& timer_;
  const int step_;
  ThreadPool& pool_;
  const std::thread::id owner_ = std::this_thread::get_id();
};

RunTimer::RunTimer(const Plan& plan)
    : plan_(plan),
      calls_(plan.steps.size()),
      stamps_(plan.streams.empty() ? 0 : plan.steps.size()) {
  constexpr size_t kPartsPerTask = 8;  // A kernel may fork several times.
  size_t parts = 0;
  for (const Step& step : plan.steps) {
    if (step.kernel) parts += (step.kernel->traits().tasks - 1) * kPartsPerTask;
  }
  helps_.resize(parts);
}

absl::Status RunTimer::TimeOnHost(int step, ThreadPool& pool,
                                  absl::FunctionRef<absl::Status(ThreadPool&)> run) {
  WatchedPool watched(*this, step, pool);
  const auto begin = Timeline::Clock::now();
  absl::Status status = run(watched);
  calls_[step] = SpanSince(begin, step);
  return status;
}

absl::Status RunTimer::TimeOnStream(int step, Stream& stream, DeviceClock* clock,
                                    absl::FunctionRef<absl::Status()> queue) {
  const auto stamp = [&] { return clock ? clock->Stamp(stream).value_or(nullptr) : nullptr; };
  const auto begin = Timeline::Clock::now();
  stamps_[step] = {clock, &stream, stamp()};
  absl::Status status = queue();
  stamps_[step].end = stamp();
  calls_[step] = SpanSince(begin, step, Timeline::Role::kQueues);
  return status;
}

Timeline RunTimer::Finish() const {
  Timeline timeline;
  std::vector<Timeline::Span>& spans = timeline.spans;
  for (const std::optional<Timeline::Span>& call : calls_) {
    if (call) spans.push_back(*call);
  }
  spans.insert(spans.end(), helps_.begin(),
               helps_.begin() + std::min(helps_made_.load(), helps_.size()));
  AddDeviceSpans(spans);
  std::ranges::stable_sort(spans, {}, &Timeline::Span::step);
  return timeline;
}

// A device's clock is set against the host's as early as it can be, without any kernel starting
// before it was queued or before an event that it waits for. That is never later than the truth, so
// neither does a kernel seem to end after the host has seen its result.
void RunTimer::AddDeviceSpans(std::vector<Timeline::Span>& spans) const {
  using Nanos = std::chrono::nanoseconds;
  struct Origin {
    const Timestamp* stamp;
    Timeline::Clock::time_point time;
  };
  struct Interval {
    int step;
    Origin* origin;
    Nanos begin, end;  // From the origin.
  };
  std::map<const DeviceClock*, Origin> origins;
  std::vector<std::vector<Interval>> by_strand(stamps_.empty() ? 0 : plan_.strands.size());
  for (size_t strand = 0; strand < by_strand.size(); ++strand) {
    for (int step = plan_.strands[strand].begin; step < plan_.strands[strand].end; ++step) {
      const Stamps& stamps = stamps_[step];
      if (!stamps.begin || !stamps.end) continue;
      Origin& origin = origins.try_emplace(stamps.clock, stamps.begin.get()).first->second;
      const absl::StatusOr<Nanos> begin = stamps.begin->Since(*origin.stamp);
      const absl::StatusOr<Nanos> end = stamps.end->Since(*origin.stamp);
      if (!begin.ok() || !end.ok()) continue;
      origin.time = std::max(origin.time, calls_[step]->begin - *begin);
      by_strand[strand].push_back({step, &origin, *begin, *end});
    }
  }
  // Putting one clock later may put another later in turn.
  for (size_t round = 1; round < origins.size(); ++round) {
    for (size_t strand = 0; strand < by_strand.size(); ++strand) {
      for (int awaited : plan_.strands[strand].waits) {
        if (by_strand[strand].empty() || by_strand[awaited].empty()) continue;
        const Interval& before = by_strand[awaited].back();
        const Interval& after = by_strand[strand].front();
        if (before.origin == after.origin) continue;
        after.origin->time =
            std::max(after.origin->time, before.origin->time + before.end - after.begin);
      }
    }
  }
  for (const std::vector<Interval>& intervals : by_strand) {
    for (const auto& [step, origin, begin, end] : intervals) {
      spans.push_back({step, Timeline::Role::kOnDevice, 0, origin->time + begin, origin->time + end,
                       stamps_[step].stream});
    }
  }
}

}  // namespace plait
