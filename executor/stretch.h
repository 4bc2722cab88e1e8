// Submits a stretch to its device: kernel by kernel, or as one capture once it has run before.

#ifndef PLAIT_EXECUTOR_STRETCH_H_
#define PLAIT_EXECUTOR_STRETCH_H_

#include <vector>

#include "absl/status/status.h"
#include "executor/calls.h"
#include "executor/devices.h"
#include "executor/plan.h"
#include "executor/tasks.h"

namespace plait {

// Thread-safe. The plan and the calls must outlive it.
class Stretch {
 public:
  Stretch(const Plan& plan, const Calls& calls, const Task& task, const Devices& devices);

  // Queues its work after that of the tasks before it, and records the events that later ones need.
  absl::Status Submit(const Frame& frame, Frame::TaskState& state) const;

 private:
  // One of its strands, with the earlier strands that it waits for by event.
  struct Member {
    int strand;
    absl::InlinedVector<int, 2> inner_waits;
    absl::InlinedVector<int, 2> outer_waits;
    bool awaited_outside = false;
  };
  // One of its streams but the first.
  struct Branch {
    int stream;
    bool used_before, used_after;
  };

  absl::Status Enqueue(const Frame& frame, bool capturing) const;
  absl::StatusOr<std::unique_ptr<Capture>> Record(const Frame& frame) const;
  absl::Status Replay(const Frame& frame, const Capture& capture) const;

  const Plan& plan_;
  const Calls& calls_;
  std::vector<Member> members_;
  int trunk_;  // The stream that a capture begins and is replayed on.
  std::vector<Branch> branches_;
  bool worth_capturing_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_STRETCH_H_
