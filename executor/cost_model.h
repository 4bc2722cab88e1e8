// The estimates that the scheduler goes by. They decide how fast a plan is, never what it computes.

#ifndef PLAIT_EXECUTOR_COST_MODEL_H_
#define PLAIT_EXECUTOR_COST_MODEL_H_

#include "ops/cpu/work.h"
#include "ops/op_def.h"

namespace plait {

// Thread-safe.
class CostModel {
 public:
  virtual ~CostModel() = default;

  // How long `op` takes on one thread.
  virtual double OpNanos(const OpContext& op) const { return cpu::EstimateNanos(CostOf(op)); }

  // How long it takes one thread to start on work that another has made ready.
  virtual double HandoffNanos() const { return 700; }
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_COST_MODEL_H_
