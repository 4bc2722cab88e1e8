// Runs one plan: little more than a loop over prepared kernel calls.

#ifndef PLAIT_EXECUTOR_EXECUTOR_H_
#define PLAIT_EXECUTOR_EXECUTOR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/cpu/thread_pool.h"
#include "device/device_context.h"
#include "executor/plan.h"
#include "executor/spares.h"
#include "executor/state.h"
#include "graph/graph.h"

namespace plait {

// What all the executors of a session share.
struct Runtime {
  std::shared_ptr<DeviceContext> context;
  std::shared_ptr<ThreadPool> pool;
  std::unique_ptr<State> state;
  // One for each run under way. An arena grows to fit the largest plan that has used it.
  Spares<Buffer> arenas;
};

// Thread-safe. Inputs are dense, and of the types that the graph was specialised to.
class Executor {
 public:
  // Verifies the plan. `runtime` must outlive the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Graph graph, Plan plan, Runtime& runtime);

  const Graph& graph() const { return graph_; }
  const Plan& plan() const { return plan_; }

  // Commits to state if it succeeds, and only then. In a steady state it allocates nothing but its
  // results.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const Tensor> inputs) const;

  // Hands each step that has a kernel, in order, to `run`, which is to run it. Commits nothing.
  using StepRunner = absl::FunctionRef<absl::Status(const Step&, const KernelArgs&)>;
  absl::Status StepThrough(absl::Span<const Tensor> inputs, StepRunner run) const;

 private:
  // A kernel, and where its operands' addresses are in a frame: scratch, inputs, then outputs.
  struct Call {
    const Kernel* kernel;
    uint32_t first_operand;
    uint32_t first_output;
  };

  // One run's addresses and counters.
  struct Frame {
    std::vector<char*> buffers;
    std::vector<void*> operands;
    std::vector<std::atomic<int>> awaited;  // By strand.
  };

  Executor(Graph graph, Plan plan, Runtime& runtime);

  // Borrows and binds what a run needs, then calls `body(frame)`.
  template <typename Body>
  absl::StatusOr<std::vector<Tensor>> WithFrame(absl::Span<const Tensor> inputs, Body body) const;
  void Bind(Frame& frame, const Buffer& arena, absl::Span<const Tensor> inputs,
            absl::Span<const Tensor> outputs) const;
  KernelArgs ArgsOf(const Call& call, const Frame& frame) const;

  absl::Status RunStrands(Frame& frame) const;
  absl::Status RunConcurrently(Frame& frame) const;
  absl::Status RunStrand(int strand, const Frame& frame) const;
  absl::Status Blame(size_t call, const absl::Status& status) const;

  Graph graph_;
  Plan plan_;
  Runtime& runtime_;

  std::vector<Call> calls_;
  std::vector<int> call_steps_;
  std::vector<size_t> strand_calls_;  // Where each strand's calls begin, and the last ends.
  std::vector<int> strand_predecessors_;
  std::vector<Location> operands_;
  // The buffers and operands that move from run to run: those of the inputs and outputs.
  std::vector<int> moving_buffers_;
  std::vector<int> moving_operands_;
  bool forks_ = false;  // Whether some kernel uses several threads.
  bool reads_state_ = false;
  mutable Spares<Frame> frames_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_EXECUTOR_H_
