// A pool on `std::thread`, for where oneTBB will not do: in the child of a fork, and under
// ThreadSanitizer, which cannot see into it.

#ifndef PLAIT_DEVICE_CPU_PLAIN_THREAD_POOL_H_
#define PLAIT_DEVICE_CPU_PLAIN_THREAD_POOL_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

#include "device/cpu/thread_pool.h"

namespace plait {

struct PlainPoolOptions {
  // The caller included. If the system will not start so many, the rest do their work.
  int threads = 1;
  // How long a thread with nothing to do keeps looking before it sleeps.
  std::chrono::microseconds spin{0};
  // Where a task goes among so many that are ready, if not last. Calls do not overlap.
  std::function<size_t(size_t ready)> position;
};

// It allocates nothing as it works, unless thousands of tasks are ready at once.
std::unique_ptr<ThreadPool> PlainThreadPool(PlainPoolOptions options);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_PLAIN_THREAD_POOL_H_
