#include "device/cpu/plain_thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace plait {
namespace {

class PlainPool final : public ThreadPool {
  using Body = absl::FunctionRef<void(int, TaskSpawner&)>;
  using Lock = std::unique_lock<std::mutex>;

 public:
  explicit PlainPool(PlainPoolOptions options) : options_(std::move(options)) {
    ready_.reserve(1 << 12);
    try {
      while (std::ssize(workers_) + 1 < options_.threads) workers_.emplace_back([this] { Work(); });
    } catch (const std::exception&) {
      // Fewer give the same results.
    }
  }

  ~PlainPool() override {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const override { return options_.threads; }

  void RunTasks(int first, Body body) override {
    Group group(*this, body);
    RunGroup(group, [&] { body(first, group); });
  }

 private:
  // The tasks of one call.
  struct Group final : TaskSpawner {
    Group(PlainPool& pool, Body body) : pool(pool), body(body) {}

    void Spawn(int task) override {
      const Lock lock = pool.TakeLock();
      std::vector<Task>& ready = pool.ready_;
      const auto& position = pool.options_.position;
      ready.insert(position ? ready.begin() + position(ready.size()) : ready.end(), {this, task});
      ++unfinished;
      ++pool.changes_;
      pool.has_work_.notify_one();
      changed.notify_one();
    }

    PlainPool& pool;
    Body body;
    int unfinished = 0;
    std::exception_ptr thrown;
    std::condition_variable changed;
  };

  struct Task {
    Group* group;
    int index;
  };

  static std::exception_ptr ThrownBy(absl::FunctionRef<void()> call) {
    try {
      call();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void Fork(int count, absl::FunctionRef<void(int)> body) override {
    const auto call = [&](int index, TaskSpawner&) { body(index); };
    Group group(*this, call);
    RunGroup(group, [&] {
      for (int i = 0; i < count; ++i) group.Spawn(i);
    });
  }

  // It is held only for moments, which are far shorter than going to sleep.
  Lock TakeLock() {
    constexpr int kTries = 100;
    for (int i = 0; i < kTries; ++i) {
      if (mutex_.try_lock()) return {mutex_, std::adopt_lock};
      __builtin_ia32_pause();
    }
    return Lock(mutex_);
  }

  // Returns once a task has come or a group has ended, or for no reason.
  void AwaitChange(std::condition_variable& signal, Lock& lock) {
    const uint64_t seen = changes_;
    if (options_.spin.count() > 0) {
      lock.unlock();
      const auto until = std::chrono::steady_clock::now() + options_.spin;
      while (changes_ == seen && std::chrono::steady_clock::now() < until) {
        std::this_thread::yield();
      }
      lock = TakeLock();
    }
    if (changes_ == seen && !stopping_) signal.wait(lock);
  }

  void Work() {
    for (Lock lock(mutex_); !stopping_;) {
      ready_.empty() ? AwaitChange(has_work_, lock) : Run(ready_.begin(), lock);
    }
  }

  // Calls `start`, then helps with the tasks of `group`, and no others, until all are done.
  void RunGroup(Group& group, absl::FunctionRef<void()> start) {
    const std::exception_ptr thrown = ThrownBy(start);
    for (Lock lock = TakeLock(); group.unfinished > 0;) {
      const auto own = std::ranges::find(ready_, &group, &Task::group);
      own == ready_.end() ? AwaitChange(group.changed, lock) : Run(own, lock);
    }
    if (thrown || group.thrown) std::rethrow_exception(thrown ? thrown : group.thrown);
  }

  void Run(std::vector<Task>::iterator task, Lock& lock) {
    Group& group = *task->group;
    const int index = task->index;
    ready_.erase(task);
    lock.unlock();
    std::exception_ptr thrown = ThrownBy([&] { group.body(index, group); });
    lock = TakeLock();
    if (thrown) group.thrown = std::move(thrown);
    if (--group.unfinished > 0) return;
    ++changes_;
    group.changed.notify_one();
  }

  const PlainPoolOptions options_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::atomic<uint64_t> changes_ = 0;  // Changed only under the lock.
  std::vector<Task> ready_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace

std::unique_ptr<ThreadPool> PlainThreadPool(PlainPoolOptions options) {
  return std::make_unique<PlainPool>(std::move(options));
}

}  // namespace plait
