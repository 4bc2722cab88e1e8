// Starts each of a plan's tasks once those before it allow: host strands on the thread pool, and
// stretches on their devices.

#ifndef PLAIT_EXECUTOR_DISPATCHER_H_
#define PLAIT_EXECUTOR_DISPATCHER_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "executor/calls.h"
#include "executor/plan.h"
#include "executor/runtime.h"
#include "executor/stretch.h"
#include "executor/tasks.h"

namespace plait {

// Thread-safe. The plan, the calls and the runtime must outlive it.
//
// No worker ever blocks on a device. Workers look at the pending fences between strands, and the
// calling thread alone waits for one, when there is nothing else to do.
class Dispatcher {
 public:
  Dispatcher(const Plan& plan, const Calls& calls, Runtime& runtime);

  // Makes room in a new frame, so that a run need not allocate.
  void Prepare(Frame& frame) const;

  // Runs all but the commit. Returns once all work has finished, on the devices too, whether or not
  // any has failed, and so every collective has been made. The interrupt is looked at before each
  // stretch, and each kernel of the host.
  absl::Status Run(Frame& frame, const Interrupt& interrupt) const;
  // Then the commit, which only a device's fault can stop.
  absl::Status Commit(Frame& frame) const;

 private:
  class Pass;

  absl::Status RunAlone(int strand, const Frame& frame, const Interrupt& interrupt) const;

  const Plan& plan_;
  const Calls& calls_;
  ThreadPool& pool_;
  std::vector<Task> tasks_;
  int first_commit_;                               // Among the tasks.
  std::vector<std::optional<Stretch>> stretches_;  // By task; none on the host.
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_DISPATCHER_H_
