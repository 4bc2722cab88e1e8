// Writes the times of runs into a trace.

#ifndef PLAIT_REPORT_TRACE_RECORDER_H_
#define PLAIT_REPORT_TRACE_RECORDER_H_

#include <memory>

#include "device/trace.h"
#include "executor/timeline.h"

namespace plait {

// Thread-safe. Null if `trace` is.
std::unique_ptr<Recorder> RecorderFor(std::shared_ptr<Trace> trace);

}  // namespace plait

#endif  // PLAIT_REPORT_TRACE_RECORDER_H_
