// Runs a graph that no single plan can: it goes through the graph's parts in turn, handing host
// tensors from one to the next. Each segment has a cache of plans, and each nested block is a
// routine of its own, so an iteration of a loop finds its plans made and bound.

#ifndef PLAIT_EXECUTOR_ROUTINE_H_
#define PLAIT_EXECUTOR_ROUTINE_H_

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/interrupt.h"
#include "executor/plan_cache.h"
#include "graph/custom_defs.h"
#include "graph/graph.h"

namespace plait {

// Thread-safe.
class Routine {
 public:
  struct Hooks {
    // Sees each plan that is about to run, with its inputs, and how long it took to make just now.
    std::function<void(const PlanCache& segment, const std::shared_ptr<const Executor>&,
                       absl::Span<const Tensor>, std::optional<double> planning_millis)>
        on_plan;
    // Then sees what it has yielded, unless it has failed.
    std::function<void(absl::Span<const Tensor>)> on_planned_results;
    // Gets the results before the commit, and may replace them, or fail the run.
    std::function<absl::Status(std::vector<Tensor>&)> on_results;
    bool commits = true;
    Recorder* recorder = nullptr;  // In place of the runtime's.
  };

  // `graph` has been through stage 1. What `options` refers to must outlive the routine.
  static absl::StatusOr<std::unique_ptr<Routine>> Create(Graph graph,
                                                         const PlanCache::Options& options,
                                                         const CustomDefs& custom);
  ~Routine();

  // Inputs are dense and on the host. Each result is in a buffer of its own. A run is all or
  // nothing, and sees one version of the state throughout.
  absl::StatusOr<std::vector<Tensor>> Run(std::vector<Tensor> inputs, const Interrupt& interrupt,
                                          const Hooks& hooks) const;

  // Whether a run does anything but compute its results and commit.
  bool has_effects() const { return has_effects_; }
  // Those of nested blocks too.
  void ForEachCache(absl::FunctionRef<void(PlanCache&)> visit) const;

 private:
  struct Node;
  struct Context;
  class Nested;

  Routine(Graph graph, Runtime& runtime);

  absl::Status Assemble(const PlanCache::Options& options, const CustomDefs& custom);
  void AssignRegisters();

  absl::StatusOr<std::vector<Tensor>> Call(std::vector<Tensor> inputs, Context& context) const;
  absl::StatusOr<std::vector<Tensor>> RunSegment(PlanCache& plans, absl::Span<const Tensor> inputs,
                                                 Context& context) const;
  absl::StatusOr<std::vector<Tensor>> RunOp(const Node& node, std::vector<Tensor> inputs,
                                            Context& context) const;

  // Where a node or a result finds a value. The last to read a register empties it.
  struct Source {
    const Tensor* constant = nullptr;
    int index = -1;  // Of a register. With neither, the operand is left out.
    bool last = false;
  };

  Graph graph_;
  Runtime& runtime_;
  bool uses_state_;
  bool has_effects_;
  std::vector<Node> nodes_;
  std::vector<Source> results_;
  int registers_ = 0;  // The inputs, and then the outputs of each node in turn.
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_ROUTINE_H_
