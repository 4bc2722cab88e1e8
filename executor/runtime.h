// What all the plans of a session share.

#ifndef PLAIT_EXECUTOR_RUNTIME_H_
#define PLAIT_EXECUTOR_RUNTIME_H_

#include <memory>

#include "device/cpu/thread_pool.h"
#include "executor/devices.h"
#include "executor/spares.h"
#include "executor/state.h"
#include "executor/timeline.h"
#include "executor/workspace.h"

namespace plait {

struct Runtime {
  DeviceContext& host() const { return devices.context(Place()); }
  // Who gets the times of the run that has borrowed `workspace`, if anyone.
  Recorder* RecorderOf(const Workspace& workspace) const {
    return workspace.recorder != nullptr ? workspace.recorder : recorder.get();
  }

  Devices devices;
  std::shared_ptr<ThreadPool> pool;
  std::unique_ptr<Recorder> recorder;  // Null unless every run is to be timed.
  State state;
  Spares<Workspace> workspaces;  // One for each run under way.
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_RUNTIME_H_
