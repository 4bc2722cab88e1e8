#include "executor/dispatcher.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/error.h"

namespace plait {

// One run. A task that fails releases none of its successors, and the others carry on. So the
// failure that is reported, that of the first task, does not depend on timing.
class Dispatcher::Pass {
 public:
  Pass(const Dispatcher& dispatcher, Frame& frame, const Interrupt& interrupt)
      : dispatcher_(dispatcher), tasks_(dispatcher.tasks_), frame_(frame), interrupt_(interrupt) {}

  absl::Status Run() && {
    frame_.fences.clear();
    for (size_t i = 0; i < tasks_.size(); ++i) {
      frame_.tasks[i].awaited.store(tasks_[i].predecessors, std::memory_order_relaxed);
    }
    const auto work = [&](int task, TaskSpawner& spawner) { Work(task, spawner); };
    dispatcher_.pool_.RunTasks(kStart, work);
    while (!frame_.fences.empty()) {
      AwaitAFence();
      dispatcher_.pool_.RunTasks(kNone, work);
    }
    return std::move(failure_);
  }

 private:
  static constexpr int kNone = -1;
  static constexpr int kStart = -2;

  // The ready tasks that one thread will do itself.
  struct Hand {
    TaskSpawner& spawner;
    int strand = kNone;
    int stretches = kNone;  // A list, through `TaskState::next`.
  };

  // Stretches go first, since they only take a moment and then overlap with the rest.
  void Work(int first, TaskSpawner& spawner) {
    Hand hand = {spawner, std::max(first, kNone)};
    for (int task = 0; first == kStart && task < dispatcher_.first_commit_; ++task) {
      if (tasks_[task].predecessors == 0) Take(task, hand);
    }
    while (true) {
      PassReachedFences(hand);
      if (hand.stretches != kNone) {
        const int task = std::exchange(hand.stretches, frame_.tasks[hand.stretches].next);
        Finish(task, Submit(task), hand);
      } else if (hand.strand != kNone) {
        const int task = std::exchange(hand.strand, kNone);
        Finish(task, dispatcher_.calls_.RunUnless(interrupt_, tasks_[task].strands[0], frame_),
               hand);
      } else {
        return;
      }
    }
  }

  absl::Status Submit(int task) {
    RETURN_IF_ERROR(interrupt_.Check());
    RETURN_IF_ERROR(dispatcher_.stretches_[task]->Submit(frame_, frame_.tasks[task]));
    if (tasks_[task].communicates)
      frame_.collectives += dispatcher_.calls_.size(tasks_[task].strands[0]);
    return absl::OkStatus();
  }

  void Take(int task, Hand& hand) {
    if (tasks_[task].queued) {
      frame_.tasks[task].next = std::exchange(hand.stretches, task);
    } else if (hand.strand == kNone) {
      hand.strand = task;
    } else {
      hand.spawner.Spawn(task);
    }
  }

  void Release(int task, Hand& hand) {
    if (frame_.tasks[task].awaited.fetch_sub(1, std::memory_order_acq_rel) == 1) Take(task, hand);
  }

  void Finish(int task, const absl::Status& status, Hand& hand) {
    if (!status.ok() || !tasks_[task].fences.empty()) {
      const std::scoped_lock lock(mutex_);
      if (!status.ok()) return Fail(task, status);
      for (const auto& [strand, later] : tasks_[task].fences)
        frame_.fences.emplace_back(strand, later);
      fenced_.store(true, std::memory_order_relaxed);
    }
    for (int next : tasks_[task].successors) Release(next, hand);
  }

  void PassReachedFences(Hand& hand) {
    if (!fenced_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(mutex_);
    std::erase_if(frame_.fences, [&](const auto& fence) {
      const absl::StatusOr<bool> reached = frame_.events[fence.first]->IsReached();
      if (!reached.ok()) Fail(fence.second, reached.status());
      if (reached.value_or(false)) Release(fence.second, hand);
      return reached.value_or(true);
    });
  }

  // Returns when some pending fence is reached, or cannot be.
  void AwaitAFence() {
    const auto settled = [&](const auto& fence) {
      return frame_.events[fence.first]->IsReached().value_or(true);
    };
    const int strand = std::ranges::min(frame_.fences).first;
    const auto on_its_stream = [&, &strands = dispatcher_.plan_.strands](const auto& fence) {
      return strands[fence.first].stream == strands[strand].stream;
    };
    if (std::ranges::all_of(frame_.fences, on_its_stream)) {
      // A failure is sticky, so it is found again when the fence is looked at.
      return frame_.events[strand]->Synchronize().IgnoreError();
    }
    constexpr int kSpins = 200;
    for (int looks = 0; std::ranges::none_of(frame_.fences, settled); ++looks) {
      if (looks > kSpins) std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  void Fail(int task, const absl::Status& status) {
    if (!failure_.ok() && failed_task_ < task) return;
    failed_task_ = task;
    failure_ = status;
  }

  const Dispatcher& dispatcher_;
  const std::vector<Task>& tasks_;
  Frame& frame_;
  const Interrupt& interrupt_;
  std::atomic<bool> fenced_ = false;  // Spares a plan with no devices the lock.
  std::mutex mutex_;                  // For the frame's fences, and for the failure.
  int failed_task_ = kNone;
  absl::Status failure_;
};

Dispatcher::Dispatcher(const Plan& plan, const Calls& calls, Runtime& runtime)
    : plan_(plan),
      calls_(calls),
      pool_(*runtime.pool),
      tasks_(
          GroupIntoTasks(plan, [&](Place a, Place b) { return runtime.devices.ArePeers(a, b); })),
      first_commit_(static_cast<int>(std::ranges::count(tasks_, false, &Task::commits))) {
  for (const Task& task : tasks_) {
    std::optional<Stretch>& stretch = stretches_.emplace_back();
    if (task.queued) stretch.emplace(plan, calls, task, runtime.devices);
  }
}

void Dispatcher::Prepare(Frame& frame) const {
  if (frame.tasks.size() == tasks_.size()) return;
  size_t fences = 0;
  for (const Task& task : tasks_) fences += task.fences.size();
  frame.fences.reserve(fences);
  frame.tasks = std::vector<Frame::TaskState>(tasks_.size());
}

absl::Status Dispatcher::RunAlone(int strand, const Frame& frame,
                                  const Interrupt& interrupt) const {
  if (!calls_.forks()) return calls_.RunUnless(interrupt, strand, frame);
  absl::Status status;
  pool_.Enter([&] { status = calls_.RunUnless(interrupt, strand, frame); });
  return status;
}

absl::Status Dispatcher::Commit(Frame& frame) const {
  absl::Status status;
  for (size_t task = first_commit_; task < tasks_.size(); ++task) {
    status.Update(stretches_[task] ? stretches_[task]->Submit(frame, frame.tasks[task])
                                   : RunAlone(tasks_[task].strands[0], frame, {}));
  }
  status.Update(calls_.Synchronize(frame));
  return status;
}

absl::Status Dispatcher::Run(Frame& frame, const Interrupt& interrupt) const {
  if (first_commit_ == 1 && !tasks_[0].queued) return RunAlone(0, frame, interrupt);
  frame.collectives = 0;
  frame.collectives_before_fault.reset();
  const absl::Cleanup for_the_other_ranks = [&] {
    if (frame.collectives < std::ssize(plan_.collectives))
      calls_.FinishCollectives(frame).IgnoreError();
  };
  RETURN_IF_ERROR(calls_.Arm(frame));
  absl::Cleanup if_thrown = [&] { calls_.Drain(frame).IgnoreError(); };
  const absl::Status failure = Pass(*this, frame, interrupt).Run();
  std::move(if_thrown).Cancel();
  // What a device found comes first: the host may only have tripped over its results.
  absl::Status status = calls_.Drain(frame);
  status.Update(failure);
  return status;
}

}  // namespace plait
