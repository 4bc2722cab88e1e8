// The plans of one graph, by the types of its inputs and the places of its operands: stage 2 of
// compiling, done on demand.

#ifndef PLAIT_EXECUTOR_PLAN_CACHE_H_
#define PLAIT_EXECUTOR_PLAN_CACHE_H_

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/cost_model.h"
#include "executor/executor.h"
#include "executor/planner.h"
#include "graph/graph.h"
#include "graph/replicas/team.h"

namespace plait {

// Thread-safe. Past its capacity, it drops the plan that was used longest ago.
class PlanCache {
 public:
  // What it refers to must outlive the cache.
  struct Options {
    int capacity;  // 0 for 32, and up to 256 while their tables take under 32 MiB.
    PlanOptions plan;
    const CostModel& costs;
    Runtime& runtime;
    const Team* team = nullptr;  // For a step that replicas take together.
  };

  // `graph` has been through stage 1, and is one segment.
  PlanCache(Graph graph, const Options& options);

  // `inputs` are dense, and one for each of the graph's. Refuses those that do not fit their
  // declarations. A hit allocates nothing, and does not wait for another thread's miss. A miss that
  // succeeds sets `planning_millis`. `shares` are as `Replicate` takes them.
  absl::StatusOr<std::shared_ptr<const Executor>> Get(
      absl::Span<const Tensor> inputs, GivenOutputs outputs = {},
      std::optional<double>* planning_millis = nullptr, Dims shares = {});

  // A plan, kept nowhere, in which no two of the user's ops share a kernel.
  absl::StatusOr<std::shared_ptr<const Executor>> Unfused(absl::Span<const Tensor> inputs) const;

  // Drops every plan. Those in use last until their runs end.
  void Clear();
  // Has every plan drop what it keeps for these workspaces.
  void Forget(const std::list<Workspace>& workspaces);

  const Graph& graph() const { return graph_; }
  // Whether `Get` reads the elements of an input, which must then be on the host.
  bool GivesAShape(size_t input) const { return std::ranges::count(shape_giving_, input) > 0; }

 private:
  struct Entry {
    std::vector<TensorType> types;
    std::vector<Place> input_places;
    std::vector<Place> output_places;  // Empty if all are on the host.
    std::vector<Tensor> shape_givers;  // The elements of the inputs in `shape_giving_`.
    std::vector<int64_t> shares;
    std::shared_ptr<const Executor> executor;
    int64_t table_bytes = 0;
  };

  std::shared_ptr<const Executor> Find(absl::Span<const Tensor> inputs, GivenOutputs outputs,
                                       Dims shares);
  bool IsOverfull() const;
  absl::StatusOr<Entry> Compile(absl::Span<const Tensor> inputs, GivenOutputs outputs,
                                Dims shares) const;
  absl::StatusOr<Graph> Specialize(absl::Span<const Tensor> inputs, Dims shares) const;

  Graph graph_;
  std::vector<int> shape_giving_;
  Options options_;

  std::mutex compile_mutex_;
  std::mutex entries_mutex_;
  std::list<Entry> entries_;  // The latest used first.
  int64_t table_bytes_ = 0;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PLAN_CACHE_H_
