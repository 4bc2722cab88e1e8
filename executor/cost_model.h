// The estimates that the scheduler goes by. They decide how fast a plan is, never what it computes.

#ifndef PLAIT_EXECUTOR_COST_MODEL_H_
#define PLAIT_EXECUTOR_COST_MODEL_H_

#include "ops/op_def.h"

namespace plait {

// Thread-safe. The rates for devices are those measured on an H100.
class CostModel {
 public:
  virtual ~CostModel() = default;

  // How long `op` takes by itself on its place: on the host, with one thread.
  virtual double OpNanos(const OpContext& op) const;

  // How much of its device `op` keeps busy, from 0 to 1. Ops on different streams overlap only as
  // far as their shares leave room.
  virtual double DeviceShare(const OpContext& op) const;

  // How long it takes one thread to start on work that another has made ready.
  virtual double HandoffNanos() const { return 700; }

  // Likewise for a stream, by an event.
  virtual double EventNanos() const { return 1000; }
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_COST_MODEL_H_
