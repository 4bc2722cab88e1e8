// Runs one plan: little more than a loop over prepared kernel calls.

#ifndef PLAIT_EXECUTOR_EXECUTOR_H_
#define PLAIT_EXECUTOR_EXECUTOR_H_

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/calls.h"
#include "executor/device_operands.h"
#include "executor/dispatcher.h"
#include "executor/interrupt.h"
#include "executor/plan.h"
#include "executor/runtime.h"
#include "graph/graph.h"

namespace plait {

// The caller's own tensors for results: none, or an item for each output.
using GivenOutputs = absl::Span<const std::optional<Tensor>>;

// Thread-safe. Operands are dense, and have the types and places that the graph was specialised to.
class Executor {
 public:
  // Verifies the plan. `runtime` must outlive the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Graph graph, Plan plan, Runtime& runtime);

  const Graph& graph() const { return graph_; }
  const Plan& plan() const { return plan_; }
  const std::vector<TensorType>& output_types() const { return device_operands_.output_types(); }

  // Commits to state if it succeeds, and only then. Either way it leaves no work on any device. In
  // a steady state it allocates nothing but its results. It sets `begun` once it has all the memory
  // that it needs, before any op runs.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs,
                                          GivenOutputs outputs = {},
                                          const Interrupt& interrupt = {},
                                          bool* begun = nullptr) const;

  // A run whose times go to `recorder`. Unless it `commits`, it ends before that.
  absl::Status Time(absl::Span<const Tensor> inputs, const Interrupt& interrupt, Recorder& recorder,
                    bool commits) const;

  // The two halves of `Run`, for a caller that holds the lease and has borrowed `workspace`. Until
  // the commit, it keeps the operands alive and runs nothing else there.
  absl::StatusOr<std::vector<Tensor>> RunIn(Workspace& workspace, absl::Span<const Tensor> inputs,
                                            const Interrupt& interrupt, GivenOutputs outputs = {},
                                            bool* begun = nullptr) const;
  absl::Status CommitIn(Workspace& workspace, const Interrupt& interrupt) const;

  // The two halves of `RunIn`. The first does all that takes memory, and returns the results, which
  // the second fills in. That makes every collective even if it fails, and sets `collectives` to
  // how many had their true operands.
  absl::StatusOr<std::vector<Tensor>> Prepare(Workspace& workspace, absl::Span<const Tensor> inputs,
                                              GivenOutputs outputs) const;
  absl::Status Compute(Workspace& workspace, absl::Span<Tensor> results, const Interrupt& interrupt,
                       int64_t& collectives) const;

  // Fits a workspace to the plan, and brings packed copies of state up to date.
  absl::Status Warm() const;
  // Drops what it keeps for workspaces that will not be used again.
  void Forget(const std::list<Workspace>& workspaces) const;

  struct StepAccess {
    absl::FunctionRef<absl::Status()> run;                  // To its end.
    absl::FunctionRef<absl::StatusOr<Tensor>(Value)> read;  // A host copy of what is there now.
  };
  // Hands each step that has a kernel, in order, to `visit`, which is to run it. State stays as
  // it is.
  absl::Status StepThrough(absl::Span<const Tensor> inputs,
                           absl::FunctionRef<absl::Status(const Step&, StepAccess)> visit) const;

 private:
  friend class Workbench;  // Its tests show what an unsound plan would do.

  Executor(Graph graph, Plan plan, Runtime& runtime);

  // Null if the plan has no use for one.
  absl::StatusOr<Leases::Lease> LeaseToRead(const Interrupt& interrupt) const;
  absl::StatusOr<std::vector<Tensor>> CompleteOutputs(GivenOutputs given) const;
  Frame& FrameOf(const Workspace& workspace) const;
  // The frame for `workspace`, bound to it, with packed copies up to date. It needs a lease.
  absl::StatusOr<Frame*> ReadyFrame(Workspace& workspace) const;
  // Likewise, and bound to a run's operands.
  absl::StatusOr<Frame*> ReadyFrame(Workspace& workspace, absl::Span<const Tensor> inputs,
                                    absl::Span<const Tensor> outputs) const;
  absl::Status Compute(Frame& frame, Workspace& workspace, absl::Span<Tensor> results,
                       const Interrupt& interrupt) const;
  // Returns `run()`, for a frame that is timed, and tells the recorder of the run in `workspace`.
  absl::Status Recorded(Frame& frame, const Workspace& workspace,
                        absl::FunctionRef<absl::Status()> run) const;
  // Sends what the commit writes to new tensors, in place of state.
  absl::StatusOr<std::vector<Tensor>> DivertCommit(Frame& frame) const;

  Graph graph_;
  Plan plan_;
  Runtime& runtime_;
  DeviceOperands device_operands_;
  Calls calls_;
  Dispatcher dispatcher_;
  bool reads_state_;
  std::vector<int> written_slots_;

  mutable std::mutex frames_mutex_;
  // Whoever has borrowed a workspace has its frame too.
  mutable std::map<const Workspace*, Frame> frames_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_EXECUTOR_H_
