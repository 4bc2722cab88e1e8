// What all the plans of a session share.

#ifndef PLAIT_EXECUTOR_RUNTIME_H_
#define PLAIT_EXECUTOR_RUNTIME_H_

#include <memory>

#include "device/cpu/thread_pool.h"
#include "device/trace.h"
#include "executor/devices.h"
#include "executor/spares.h"
#include "executor/state.h"
#include "executor/workspace.h"

namespace plait {

struct Runtime {
  DeviceContext& host() const { return devices.context(Place()); }

  Devices devices;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<Trace> trace;  // Null unless each kernel is to be timed.
  State state;
  Spares<Workspace> workspaces;  // One for each run under way.
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_RUNTIME_H_
