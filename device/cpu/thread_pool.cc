#include "device/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <new>

#include "absl/base/no_destructor.h"
#include "device/cpu/cpu_quota.h"
#include "device/cpu/plain_thread_pool.h"
#include "device/fork.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"
#include "oneapi/tbb/task_group.h"

namespace plait {
namespace {

using TaskBody = absl::FunctionRef<void(int, TaskSpawner&)>;

class TbbSpawner final : public TaskSpawner {
 public:
  explicit TbbSpawner(TaskBody body) : body_(body) {}

  void Spawn(int task) override {
    group_.run([this, task] { body_(task, *this); });
  }

  void RunAndWait(int first) {
    body_(first, *this);
    group_.wait();
  }

 private:
  TaskBody body_;
  tbb::task_group group_;
};

class TbbPool final : public ThreadPool {
 public:
  // oneTBB prints a warning when an arena asks for more workers than there are processors.
  explicit TbbPool(int threads)
      : arena_(std::min(threads, tbb::info::default_concurrency())),
        memory_(threads > 1 ? new(std::nothrow) Memory[arena_.max_concurrency()] : nullptr) {}

  int threads() const override { return arena_.max_concurrency(); }

  void RunTasks(int first, TaskBody body) override {
    arena_.execute([&] { TbbSpawner(body).RunAndWait(first); });
  }

  void Enter(absl::FunctionRef<void()> body) override { arena_.execute(body); }

  void* ThreadMemory(size_t bytes) override {
    const int slot = tbb::this_task_arena::current_thread_index();
    const bool has =
        memory_ && bytes <= sizeof(Memory) && 0 <= slot && slot < arena_.max_concurrency();
    return has ? &memory_[slot] : nullptr;
  }

 private:
  // As much as a core's second cache holds. Only the pages that are touched become resident.
  struct alignas(64) Memory {
    std::byte bytes[2 << 20];
  };

  void Fork(int count, absl::FunctionRef<void(int)> body) override {
    // Or else an exception in some other task would have this return with its work not done.
    tbb::task_group_context own(tbb::task_group_context::isolated);
    // The static partitioner sends an index to the same thread each time, and so to the same cache.
    arena_.execute([&] {
      tbb::this_task_arena::isolate(
          [&] { tbb::parallel_for(0, count, body, tbb::static_partitioner(), own); });
    });
  }

  tbb::task_arena arena_;
  std::unique_ptr<Memory[]> memory_;  // By slot of the arena.
};

// It starts again on its first use in each child of a fork. Its threads are oneTBB's, unless an
// ancestor has used that, which can be shut down only once every thread that called it has ended.
class SharedPool final : public ThreadPool, private ForkListener {
 public:
  explicit SharedPool(int threads) : threads_(threads) { Started(); }
  ~SharedPool() override { delete started_.load(); }

  int threads() const override { return threads_; }
  void RunTasks(int first, TaskBody body) override { Started().RunTasks(first, body); }
  void Enter(absl::FunctionRef<void()> body) override { Started().Enter(body); }
  void* ThreadMemory(size_t bytes) override { return Started().ThreadMemory(bytes); }

 private:
  void Fork(int count, absl::FunctionRef<void(int)> body) override {
    Started().ParallelFor(count, body);
  }

  ThreadPool& Started() {
    ThreadPool* pool = started_.load(std::memory_order_acquire);
    if (pool != nullptr) [[likely]]
      return *pool;
    std::unique_ptr<ThreadPool> fresh = Start();
    return started_.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  std::unique_ptr<ThreadPool> Start() const {
    constexpr std::chrono::microseconds kSpin(200);
    static constinit ProcessClaim tbb;
    if (tbb.Take()) return std::make_unique<TbbPool>(threads_);
    return PlainThreadPool({.threads = std::min(threads_, AvailableCpus()), .spin = kSpin});
  }

  // The parent's cannot even be destroyed.
  void ResumeInChild() override { started_ = nullptr; }

  const int threads_;
  std::atomic<ThreadPool*> started_ = nullptr;
  Registration registration_{*this};
};

}  // namespace

std::shared_ptr<ThreadPool> SharedThreadPool(int threads) {
  const auto no_fork = HoldOffForks();
  static std::mutex mutex;
  static absl::NoDestructor<std::map<int, std::weak_ptr<ThreadPool>>> pools;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = (*pools)[threads].lock();
  if (pool == nullptr) (*pools)[threads] = pool = std::make_shared<SharedPool>(threads);
  return pool;
}

}  // namespace plait
