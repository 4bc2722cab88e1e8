// What may end a run early: a request to stop, or a deadline.

#ifndef PLAIT_EXECUTOR_INTERRUPT_H_
#define PLAIT_EXECUTOR_INTERRUPT_H_

#include <chrono>
#include <stop_token>

#include "absl/status/status.h"

namespace plait {

// By default, nothing does.
struct Interrupt {
  using Clock = std::chrono::steady_clock;

  bool has_deadline() const { return deadline != Clock::time_point::max(); }
  bool possible() const { return stop.stop_possible() || has_deadline(); }

  // Once it is an error, it stays one.
  absl::Status Check() const {
    if (stop.stop_requested()) return absl::CancelledError("the run was cancelled");
    if (has_deadline() && Clock::now() >= deadline) {
      return absl::DeadlineExceededError("the run's deadline has passed");
    }
    return absl::OkStatus();
  }

  std::stop_token stop;
  Clock::time_point deadline = Clock::time_point::max();
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_INTERRUPT_H_
