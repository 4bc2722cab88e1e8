// What one sweep may spend on folding constants. An op past the budget stays in the graph. Unless a
// later sweep takes it, it runs each time, where a cap and a deadline apply to it.
//
// The budget depends on the program alone, so the same ops are folded on every machine.

#ifndef PLAIT_GRAPH_FOLDING_BUDGET_H_
#define PLAIT_GRAPH_FOLDING_BUDGET_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "formats/program.h"
#include "ops/op_context.h"

namespace plait {

class FoldingBudget {
 public:
  enum class Use {
    kLoading,
    kPlanning,
    // For ops that a shape depends on. They may outgrow their inputs by any amount, and fail if
    // they take too much memory or work.
    kShapes,
  };

  // For a graph of `program`, which must outlive it.
  FoldingBudget(const Program& program, Use use);

  // As `reference::Evaluate`, but past the budget it gives no results.
  absl::StatusOr<std::vector<Tensor>> Evaluate(const OpContext& op);

 private:
  void AllowMemory(int64_t bytes);
  // Raises the bounds by the share of the program's weights, unless that has been done. Counting
  // those is a walk over the whole program, which few sweeps have cause for.
  bool AllowForWeights();

  const Program& program_;
  const bool needed_;
  int64_t growth_left_;
  double work_left_;
  int64_t allowed_bytes_ = 0;
  // Holds the results and temporaries, up to those or all that the host has. Null until
  // the first op comes.
  std::shared_ptr<DeviceContext> memory_;
  bool allows_for_weights_ = false;
};

}  // namespace plait

#endif  // PLAIT_GRAPH_FOLDING_BUDGET_H_
