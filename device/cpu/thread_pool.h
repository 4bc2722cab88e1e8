// The seam between Plait and its threads. Everything parallel on the host goes through these two
// calls, so a test can put `std::thread` behind them, where ThreadSanitizer can see.

#ifndef PLAIT_DEVICE_CPU_THREAD_POOL_H_
#define PLAIT_DEVICE_CPU_THREAD_POOL_H_

#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"

namespace plait {

// Lets a running task start others.
class TaskSpawner {
 public:
  virtual void Spawn(int task) = 0;

 protected:
  ~TaskSpawner() = default;
};

// Thread-safe. The calling thread takes part in the work, and both calls return once it is done.
class ThreadPool {
 public:
  virtual ~ThreadPool() = default;

  // The most threads that work at once, the caller included.
  virtual int threads() const = 0;

  // Calls `body(0)` to `body(count - 1)`, in any order and on any threads. A thread that waits here
  // takes no work from outside this loop.
  void ParallelFor(int count, absl::FunctionRef<void(int)> body) {
    if (count == 1) return body(0);
    if (count > 1) Fork(count, body);
  }

  // Calls `body(first, spawner)`, and `body(task, spawner)` for each task that is spawned. What a
  // task did before spawning another happens before that one starts.
  virtual void RunTasks(int first, absl::FunctionRef<void(int, TaskSpawner&)> body) = 0;

  // Calls `body` on this thread, readied for many parallel calls in a row.
  virtual void Enter(absl::FunctionRef<void()> body) { body(); }

  // Within a body of a `ParallelFor` of several, `bytes` that belong to this thread until the body
  // returns or waits, aligned to a cache line. Null if the pool has not so many.
  virtual void* ThreadMemory(size_t /*bytes*/) { return nullptr; }

 private:
  virtual void Fork(int count, absl::FunctionRef<void(int)> body) = 0;
};

// The oneTBB arena of this many threads, which all who ask for that many share.
std::shared_ptr<ThreadPool> SharedThreadPool(int threads);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_THREAD_POOL_H_
