// How long a wait on a condition variable may be.

#ifndef PLAIT_EXECUTOR_WAKE_UP_H_
#define PLAIT_EXECUTOR_WAKE_UP_H_

#include <algorithm>
#include <chrono>

namespace plait {

// The time to give `wait_until`, in a loop that lasts until `deadline`. The standard library may
// convert it to another clock, where a distant time overflows and the wait returns at once.
inline std::chrono::steady_clock::time_point NextWakeUp(
    std::chrono::steady_clock::time_point deadline) {
  return std::min(deadline, std::chrono::steady_clock::now() + std::chrono::days(365));
}

}  // namespace plait

#endif  // PLAIT_EXECUTOR_WAKE_UP_H_
