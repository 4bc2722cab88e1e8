// The plans of one graph, by the types of its inputs: stage 2 of compiling, done on demand.

#ifndef PLAIT_EXECUTOR_PLAN_CACHE_H_
#define PLAIT_EXECUTOR_PLAN_CACHE_H_

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/cost_model.h"
#include "executor/executor.h"
#include "executor/planner.h"
#include "graph/graph.h"

namespace plait {

// Thread-safe. Past its capacity, it drops the plan that was used longest ago.
class PlanCache {
 public:
  // `graph` has been through stage 1. The other references must outlive the cache.
  PlanCache(Graph graph, int capacity, PlanOptions options, const CostModel& costs,
            Runtime& runtime);

  // `inputs` are dense, and one for each of the graph's. Refuses those that do not fit their
  // declarations. A hit allocates nothing, and does not wait for another thread's miss.
  absl::StatusOr<std::shared_ptr<const Executor>> Get(absl::Span<const Tensor> inputs);

  const Graph& graph() const { return graph_; }

 private:
  struct Entry {
    std::vector<TensorType> types;
    std::vector<Tensor> shape_givers;  // The elements of the inputs in `shape_giving_`.
    std::shared_ptr<const Executor> executor;
  };

  std::shared_ptr<const Executor> Find(absl::Span<const Tensor> inputs);
  absl::StatusOr<Entry> Compile(absl::Span<const Tensor> inputs) const;

  Graph graph_;
  std::vector<int> shape_giving_;
  int capacity_;
  PlanOptions options_;
  const CostModel& costs_;
  Runtime& runtime_;

  std::mutex compile_mutex_;
  std::mutex entries_mutex_;
  std::list<Entry> entries_;  // The latest used first.
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PLAN_CACHE_H_
