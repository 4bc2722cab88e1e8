#include "api/run_queue.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "api/gate.h"
#include "device/error.h"
#include "device/fork.h"
#include "executor/wake_up.h"

namespace plait {

class RunQueue::Lanes final : public std::enable_shared_from_this<Lanes>, private ForkListener {
 public:
  explicit Lanes(int most_readers) { readers_.most_threads = most_readers; }

  absl::Status Submit(Run run) {
    Jobs job;
    const Run& added = job.emplace_back(std::move(run), *this).run;
    const std::scoped_lock lock(mutex_);
    if (closed_) return Gate::Refusal();
    Lane& lane = added.is_step ? steps_ : readers_;
    RETURN_IF_ERROR(Staff(abandoned_));
    RETURN_IF_ERROR(Staff(lane));
    SweepBy(DueTime(added));
    lane.queued.splice(lane.queued.end(), job);
    lane.wake.notify_one();
    return absl::OkStatus();
  }

  // It takes no memory, since a destructor calls it.
  void Close() {
    Jobs left;
    std::vector<std::thread> threads;
    {
      const std::scoped_lock lock(mutex_);
      closed_ = true;
      for (Lane* lane : {&abandoned_, &steps_, &readers_}) {
        left.splice(left.end(), lane->queued);
        lane->wake.notify_all();
      }
      threads.swap(threads_);
    }
    for (const Job& job : left) job.run.stop.request_stop();
    while (const std::optional<std::stop_source> stop = AnUnstoppedRun()) stop->request_stop();
    for (std::thread& thread : threads) {
      thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
    }
    for (; !left.empty(); left.pop_front()) left.front().run.body();
  }

 private:
  using Clock = std::chrono::steady_clock;

  // It is made and destroyed with the lock released, since either may wait for `on_stop`.
  struct Job {
    Job(Run given, Lanes& lanes)
        : run(std::move(given)), on_stop(run.stop.get_token(), [&lanes] {
            const std::scoped_lock lock(lanes.mutex_);
            lanes.SweepBy({});
          }) {}

    Run run;
    std::stop_callback<std::function<void()>> on_stop;
  };
  using Jobs = std::list<Job>;

  struct Lane {
    int most_threads = 1;
    int threads = 0;
    int busy = 0;
    Jobs queued;
    std::condition_variable wake;
  };

  std::optional<std::stop_source> AnUnstoppedRun() {
    const std::scoped_lock lock(mutex_);
    for (const Job& job : running_) {
      if (!job.run.stop.stop_requested()) return job.run.stop;
    }
    return std::nullopt;
  }

  // What the parent's threads had cannot be destroyed, only forgotten.
  void ResumeInChild() override {
    std::construct_at(&mutex_);
    for (Lane* lane : {&abandoned_, &steps_, &readers_}) {
      const int most_threads = lane->most_threads;
      std::construct_at(lane)->most_threads = most_threads;
    }
    std::construct_at(&running_);
    std::construct_at(&threads_);
  }

  // When it is no longer worth waiting for its turn.
  static Clock::time_point DueTime(const Run& run) {
    return run.stop.stop_requested() ? Clock::time_point() : run.deadline;
  }

  // Starts a thread if one more job would find none idle. One that a lane has already will do.
  absl::Status Staff(Lane& lane) {
    if (lane.threads == lane.most_threads || lane.threads > lane.busy + std::ssize(lane.queued)) {
      return absl::OkStatus();
    }
    try {
      threads_.emplace_back([self = shared_from_this(), &lane] { self->Work(lane); });
      ++lane.threads;
    } catch (const std::system_error& error) {
      if (lane.threads > 0) return absl::OkStatus();
      return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
    }
    return absl::OkStatus();
  }

  void SweepBy(Clock::time_point time) {
    if (time >= next_sweep_) return;
    next_sweep_ = time;
    abandoned_.wake.notify_one();
  }

  void SweepIfDue() {
    const Clock::time_point now = Clock::now();
    if (now < next_sweep_) return;
    next_sweep_ = Clock::time_point::max();
    for (Jobs* queued : {&steps_.queued, &readers_.queued}) {
      for (auto next = queued->begin(); next != queued->end();) {
        const auto job = next++;
        if (const Clock::time_point due = DueTime(job->run); due > now) {
          next_sweep_ = std::min(next_sweep_, due);
        } else {
          abandoned_.queued.splice(abandoned_.queued.end(), *queued, job);
        }
      }
    }
  }

  void Work(Lane& lane) {
    const bool sweeps = &lane == &abandoned_;
    std::unique_lock lock(mutex_);
    while (lock && !closed_) {
      if (sweeps) SweepIfDue();
      if (lane.queued.empty()) {
        const Clock::time_point until = sweeps ? next_sweep_ : Clock::time_point::max();
        lane.wake.wait_until(lock, NextWakeUp(until));
      } else {
        RunNext(lane, lock);
      }
    }
  }

  // If the run forks, then in the child this thread is no longer the queue's, and is left unlocked.
  void RunNext(Lane& lane, std::unique_lock<std::mutex>& lock) {
    const Birthplace birthplace;
    const auto job = lane.queued.begin();
    running_.splice(running_.end(), lane.queued, job);
    ++lane.busy;
    lock.unlock();
    job->run.body();
    if (birthplace.inherited()) return;
    lock.lock();
    --lane.busy;
    Jobs finished;
    finished.splice(finished.end(), running_, job);
    lock.unlock();
    finished.clear();
    lock.lock();
  }

  std::mutex mutex_;
  bool closed_ = false;
  Lane steps_;
  Lane readers_;
  Lane abandoned_;  // Runs that were stopped or late while they were queued.
  Jobs running_;
  Clock::time_point next_sweep_ = Clock::time_point::max();
  std::vector<std::thread> threads_;
  Registration registration_{*this};
};

RunQueue::RunQueue(int most_readers) : lanes_(std::make_shared<Lanes>(most_readers)) {}

absl::Status RunQueue::Submit(Run run) { return lanes_->Submit(std::move(run)); }

void RunQueue::Close() { lanes_->Close(); }

}  // namespace plait
