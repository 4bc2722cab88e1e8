// When the kernels of a run ran, and who gets to know.

#ifndef PLAIT_EXECUTOR_TIMELINE_H_
#define PLAIT_EXECUTOR_TIMELINE_H_

#include <chrono>
#include <cstdint>
#include <vector>

#include "executor/plan.h"
#include "graph/graph.h"

namespace plait {

// Of one run of a plan up to its commit, or of the commit.
struct Timeline {
  using Clock = std::chrono::steady_clock;

  enum class Role : uint8_t {
    kRuns,      // A thread ran the step's kernel.
    kHelps,     // Another thread did a part of it.
    kQueues,    // A thread gave it to a stream.
    kOnDevice,  // The stream ran it. A device with no clock has no such spans.
  };
  struct Span {
    // Whether it is the one span that stands for its step.
    bool is_main() const { return role == Role::kRuns || role == Role::kOnDevice; }

    int step;
    Role role;
    int thread;  // As the system numbers them.
    Clock::time_point begin, end;
    const void* stream = nullptr;  // Tells apart the streams of concurrent runs.
  };

  std::vector<Span> spans;  // In the order of the steps.
};

// Gets the times of runs, on the threads that started them.
class Recorder {
 public:
  virtual ~Recorder() = default;

  // If not, nothing is timed.
  virtual bool WantsMore() const { return true; }
  // A run that has failed has spans for what it did.
  virtual void RecordPlan(const Graph& graph, const Plan& plan, const Timeline& timeline) = 0;
  // An op that ran between plans. The span's step is its index in the graph.
  virtual void RecordOp(const Graph& graph, const Timeline::Span& span) = 0;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_TIMELINE_H_
