#include "tools/trace_file.h"

#include <filesystem>

#include "device/error.h"
#include "formats/mapped_file.h"
#include "formats/staged_file.h"
#include "report/trace_json.h"

namespace plait {

absl::Status ClaimTraceFile(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    ASSIGN_OR_RETURN(const Bytes old, MapFile(path), Within(path, _));
    if (!old.view.empty() && !old.view.starts_with(R"({"traceEvents")")) {
      return Invalid(path, " exists and is no trace, so it is not replaced");
    }
  }
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  return StagedFile::Write(path, {}).status();
}

absl::Status SaveTrace(const Trace& trace, const std::string& path) {
  return trace.spans().empty() ? absl::OkStatus() : ReplaceFile(path, {TraceJson(trace)});
}

}  // namespace plait
