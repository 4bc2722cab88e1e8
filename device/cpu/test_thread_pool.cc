#include "device/cpu/test_thread_pool.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

namespace plait {
namespace {

class ShufflingPool final : public ThreadPool {
  using Body = absl::FunctionRef<void(int, TaskSpawner&)>;
  using Lock = std::unique_lock<std::mutex>;

 public:
  explicit ShufflingPool(int threads) {
    ready_.reserve(1 << 12);
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { Work(); });
  }

  ~ShufflingPool() override {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const override { return static_cast<int>(workers_.size()) + 1; }

  void RunTasks(int first, Body body) override {
    Group group(*this, body);
    body(first, group);
    Finish(group);
  }

 private:
  // The tasks of one call.
  struct Group final : TaskSpawner {
    Group(ShufflingPool& pool, Body body) : pool(pool), body(body) {}

    void Spawn(int task) override {
      const std::scoped_lock lock(pool.mutex_);
      ++unfinished;
      const size_t position = pool.random_() % (pool.ready_.size() + 1);
      pool.ready_.insert(pool.ready_.begin() + position, {this, task});
      pool.has_work_.notify_one();
      changed.notify_one();
    }

    ShufflingPool& pool;
    Body body;
    int unfinished = 0;
    std::condition_variable changed;
  };

  struct Task {
    Group* group;
    int index;
  };

  void Fork(int count, absl::FunctionRef<void(int)> body) override {
    const auto call = [&](int index, TaskSpawner&) { body(index); };
    Group group(*this, call);
    for (int i = 0; i < count; ++i) group.Spawn(i);
    Finish(group);
  }

  void Work() {
    Lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return stopping_ || !ready_.empty(); });
      if (stopping_) return;
      Run(ready_.begin(), lock);
    }
  }

  // Helps with the tasks of `group`, and no others, until all are done.
  void Finish(Group& group) {
    for (Lock lock(mutex_); group.unfinished > 0;) {
      if (const auto own = std::ranges::find(ready_, &group, &Task::group); own != ready_.end()) {
        Run(own, lock);
      } else {
        group.changed.wait(lock);
      }
    }
  }

  void Run(std::vector<Task>::iterator task, Lock& lock) {
    const auto [group, index] = *task;
    ready_.erase(task);
    lock.unlock();
    group->body(index, *group);
    lock.lock();
    if (--group->unfinished == 0) group->changed.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<Task> ready_;
  std::minstd_rand random_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace

std::shared_ptr<ThreadPool> ShufflingThreadPool(int threads) {
  return std::make_shared<ShufflingPool>(threads);
}

std::shared_ptr<ThreadPool> TbbPoolUnlessTsan(int threads) {
#ifdef __SANITIZE_THREAD__
  return ShufflingThreadPool(threads);
#else
  return SharedThreadPool(threads);
#endif
}

}  // namespace plait
