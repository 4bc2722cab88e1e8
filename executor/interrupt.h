// What may end a run early: a request to stop, a deadline, or what a lookout sees.

#ifndef PLAIT_EXECUTOR_INTERRUPT_H_
#define PLAIT_EXECUTOR_INTERRUPT_H_

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <utility>

#include "absl/status/status.h"

namespace plait {

// Watches for what cannot request a stop itself, such as a signal. While it lives, it is asked by
// the runs that its thread starts, and so must outlive them.
class Lookout {
 public:
  // How often a run that is waiting asks.
  static constexpr std::chrono::milliseconds kPeriod{50};

  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;

  static Lookout* OfThisThread() { return current_; }

  // Whether to cancel; once true, always true. Any of a run's threads may ask, holding any lock.
  virtual bool Alarmed() = 0;

 protected:
  Lookout() : outer_(std::exchange(current_, this)) {}
  ~Lookout() { current_ = outer_; }

 private:
  static inline thread_local Lookout* current_ = nullptr;
  Lookout* outer_;
};

struct Interrupt {
  using Clock = std::chrono::steady_clock;

  // One that never comes.
  Interrupt() = default;
  // For a run that this thread starts.
  Interrupt(std::stop_token stop, Clock::time_point deadline = Clock::time_point::max())
      : stop(std::move(stop)), deadline(deadline), lookout(Lookout::OfThisThread()) {}

  bool has_deadline() const { return deadline != Clock::time_point::max(); }
  // Whether it must be noticed after every kernel. A lookout can wait for a few small ones.
  bool prompt() const { return stop.stop_possible() || has_deadline(); }
  bool possible() const { return lookout != nullptr || prompt(); }

  // When a wait must end to `Check`, unless a request to stop ends it.
  Clock::time_point NextCheck() const {
    return lookout == nullptr ? deadline : std::min(deadline, Clock::now() + Lookout::kPeriod);
  }

  // Once either is true, it stays so. Unlike an error, they take no memory.
  bool Cancelled() const {
    return stop.stop_requested() || (lookout != nullptr && lookout->Alarmed());
  }
  bool Late() const { return has_deadline() && Clock::now() >= deadline; }

  absl::Status Check() const {
    if (Cancelled()) return absl::CancelledError("the run was cancelled");
    if (Late()) return absl::DeadlineExceededError("the run's deadline has passed");
    return absl::OkStatus();
  }

  std::stop_token stop;
  Clock::time_point deadline = Clock::time_point::max();
  Lookout* lookout = nullptr;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_INTERRUPT_H_
