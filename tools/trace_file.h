// The file of `--trace`.

#ifndef PLAIT_TOOLS_TRACE_FILE_H_
#define PLAIT_TOOLS_TRACE_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "device/trace.h"

namespace plait {

// Makes sure that it can be written, and that it would replace nothing but an earlier trace.
absl::Status ClaimTraceFile(const std::string& path);

// Writes nothing if nothing ran.
absl::Status SaveTrace(const Trace& trace, const std::string& path);

}  // namespace plait

#endif  // PLAIT_TOOLS_TRACE_FILE_H_
