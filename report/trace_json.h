// A trace in the JSON format that Perfetto and Chrome open.

#ifndef PLAIT_REPORT_TRACE_JSON_H_
#define PLAIT_REPORT_TRACE_JSON_H_

#include <string>

#include "device/trace.h"

namespace plait {

// Each lane is a track, and each wait an arrow. Times count from the first span.
std::string TraceJson(const Trace& trace);

}  // namespace plait

#endif  // PLAIT_REPORT_TRACE_JSON_H_
