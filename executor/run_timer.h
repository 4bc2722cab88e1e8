// Times the kernels of one run: on each thread that works on them, and by their device's clock.

#ifndef PLAIT_EXECUTOR_RUN_TIMER_H_
#define PLAIT_EXECUTOR_RUN_TIMER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "device/cpu/thread_pool.h"
#include "device/device_clock.h"
#include "executor/plan.h"
#include "executor/timeline.h"

namespace plait {

// A span of the calling thread, from `begin` until now.
Timeline::Span SpanSince(Timeline::Clock::time_point begin, int step,
                         Timeline::Role role = Timeline::Role::kRuns);

// Different steps may be timed at once. What cannot be timed still runs, and has no span.
class RunTimer {
 public:
  explicit RunTimer(const Plan& plan);

  // `run` is to use the pool that it is given, which stands in for `pool`.
  absl::Status TimeOnHost(int step, ThreadPool& pool,
                          absl::FunctionRef<absl::Status(ThreadPool&)> run);
  // `clock` is null if the stream's device has none.
  absl::Status TimeOnStream(int step, Stream& stream, DeviceClock* clock,
                            absl::FunctionRef<absl::Status()> queue);

  // Once every stream has been synchronised.
  Timeline Finish() const;

 private:
  class WatchedPool;

  struct Stamps {
    const DeviceClock* clock = nullptr;
    const Stream* stream = nullptr;
    std::unique_ptr<Timestamp> begin, end;
  };

  void AddDeviceSpans(std::vector<Timeline::Span>& spans) const;

  const Plan& plan_;
  std::vector<std::optional<Timeline::Span>> calls_;  // By step.
  std::vector<Stamps> stamps_;                        // Likewise, if the plan has streams.
  // The room is fixed, since a commit must not run out of memory.
  std::vector<Timeline::Span> helps_;
  std::atomic<size_t> helps_made_ = 0;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_RUN_TIMER_H_
