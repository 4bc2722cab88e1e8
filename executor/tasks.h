// Groups a plan's strands into the tasks that threads take.

#ifndef PLAIT_EXECUTOR_TASKS_H_
#define PLAIT_EXECUTOR_TASKS_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "executor/plan.h"

namespace plait {

// A strand of the host, to run; or a **stretch**, to submit. A stretch is all the strands of one
// device that come after the same strands of other places, and before the same ones. Submitting
// them together therefore delays nothing, and they can be captured as one.
struct Task {
  // A later task that must see `strand` finish, and cannot wait for that on a stream.
  struct Fence {
    int strand;
    int task;
  };

  Place place;
  bool queued = false;        // It is a stretch.
  bool communicates = false;  // It is one strand of collectives, whose stream may be the host's.
  absl::InlinedVector<int, 1> strands;     // In order.
  absl::InlinedVector<int, 2> successors;  // They follow this task's running or submission.
  absl::InlinedVector<Fence, 1> fences;
  bool commits = false;  // Such tasks come last, and have one strand each.
  int predecessors = 0;  // How often it is a successor, or behind a fence.
};

std::vector<Task> GroupIntoTasks(const Plan& plan, absl::FunctionRef<bool(Place, Place)> are_peers);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_TASKS_H_
