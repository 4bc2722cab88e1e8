// A plan's kernels as a flat array of prepared calls, and the frames that give them their
// addresses.

#ifndef PLAIT_EXECUTOR_CALLS_H_
#define PLAIT_EXECUTOR_CALLS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "executor/interrupt.h"
#include "executor/plan.h"
#include "executor/run_timer.h"
#include "executor/runtime.h"
#include "executor/workspace.h"
#include "graph/graph.h"

namespace plait {

// One plan, bound to one workspace.
struct Frame {
  struct BoundStream {
    Queue* queue;
    FaultWord* fault_word;  // Null if no kernel on its device can raise one.
    DeviceClock* clock;     // Null unless the frame is timed and the device has one.
  };
  struct TaskState {
    std::atomic<int> awaited;
    int next = -1;  // Links the tasks that one thread has yet to submit.
    int submissions = 0;
    std::unique_ptr<Capture> capture;
  };

  int64_t generation = -1;    // Of the workspace, when this was bound.
  bool timed = false;         // Whether it was bound for runs that are recorded.
  RunTimer* timer = nullptr;  // Of the run under way, if it is being timed.
  std::vector<Address> buffers;
  // What kernels get: on the host an operand's memory, and on a device its entry in `addresses`.
  std::vector<void*> operands;
  std::vector<Address> addresses;
  std::vector<BoundStream> streams;
  std::vector<Event*> events;  // By strand; null where nothing waits for it.
  std::vector<TaskState> tasks;
  // Of the last run's collectives: how many it queued before it ended or failed, and how many come
  // before the kernel that a device found a fault in, if one did.
  int collectives = 0;
  std::optional<int> collectives_before_fault;
  std::vector<std::pair<int, int>> fences;  // Room for a run's pending ones: strand and task.
};

// Thread-safe. The graph, the plan and the runtime must outlive it.
class Calls {
 public:
  Calls(const Graph& graph, const Plan& plan, Runtime& runtime);

  // Points the frame at the workspace, which grows if it must. Anything captured is dropped.
  absl::Status BindWorkspace(Frame& frame, Workspace& workspace) const;
  // Then, for each run. It allocates nothing.
  void BindRun(Frame& frame, absl::Span<const Tensor> inputs,
               absl::Span<const Tensor> outputs) const;

  // Points some buffers elsewhere, until the workspace is next bound.
  void Redirect(Frame& frame, absl::Span<const std::pair<int, Address>> buffers) const;

  // Brings the kernels' packed copies of state up to date. It needs a lease.
  absl::Status Refresh() const;

  int size(int strand) const { return strand_calls_[strand + 1] - strand_calls_[strand]; }
  bool forks() const { return forks_; }  // Whether some kernel uses several threads.

  // Runs a strand's kernels, or on a device queues them. With `step`, only that one.
  absl::Status Run(int strand, const Frame& frame) const;
  absl::Status RunStep(int strand, int step, const Frame& frame) const;
  // Runs a strand of the host, and looks at the interrupt before each kernel, or before each batch
  // of them if it need not be prompt.
  absl::Status RunUnless(const Interrupt& interrupt, int strand, const Frame& frame) const;

  // After a run has failed and been drained: makes the collectives that it did not get to, with
  // whatever their operands hold, since the other ranks are waiting for them.
  absl::Status FinishCollectives(const Frame& frame) const;

  // Readies the devices' fault words. It comes before any kernel runs, and `Drain` after.
  absl::Status Arm(const Frame& frame) const;
  // Waits for every stream, even after an error, and returns what went wrong there.
  absl::Status Synchronize(const Frame& frame) const;
  // Likewise, and then returns what the kernels raised.
  absl::Status Drain(Frame& frame) const;

 private:
  // A kernel, and where its operands are in a frame: scratch, inputs, then outputs.
  struct Call {
    const Kernel* kernel;
    uint32_t first_operand;
    uint32_t first_output;
  };
  struct Operand {
    Location location;
    bool on_device;
  };

  void FindBatches();
  absl::Status RunRange(int strand, int begin, int end, const Frame& frame) const;
  absl::Status RunCalls(int strand, int begin, int end, const Frame& frame, ThreadPool& pool) const;
  absl::Status RunTimed(int strand, int begin, int end, const Frame& frame, ThreadPool& pool) const;
  absl::Status BindDevices(Frame& frame, Workspace& workspace) const;
  void BindOperand(Frame& frame, size_t operand) const;
  absl::Status Blame(int call, const absl::Status& status) const;

  const Graph& graph_;
  const Plan& plan_;
  Runtime& runtime_;

  std::vector<Call> calls_;
  std::vector<const Kernel*> refreshed_;
  std::vector<int> call_steps_;
  std::vector<int> strand_calls_;  // Where each strand's calls begin, and the last ends.
  std::vector<int> batch_ends_;    // A batch ends once its calls have touched enough bytes.
  std::vector<Operand> operands_;
  // The buffers and operands that move from run to run: the host's inputs and outputs.
  std::vector<int> moving_buffers_;
  std::vector<int> moving_operands_;
  std::map<Place, int> faulting_places_;  // Each with one of its streams.
  bool forks_ = false;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_CALLS_H_
