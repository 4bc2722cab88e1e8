#include "report/report_file.h"

#include <filesystem>

#include "device/error.h"
#include "formats/mapped_file.h"
#include "formats/staged_file.h"

namespace plait {

absl::Status ClaimReport(const std::string& path, ReportKind kind) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    ASSIGN_OR_RETURN(const Bytes old, MapFile(path), Within(path, _));
    if (!old.view.empty() && !old.view.starts_with(kind.opening)) {
      return Invalid(path, " exists and is no ", kind.name, ", so it is not replaced");
    }
  }
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  return StagedFile::Write(path, {}).status();
}

absl::Status SaveReport(const std::string& path, ReportKind kind, std::string_view contents) {
  RETURN_IF_ERROR(ClaimReport(path, kind));
  return ReplaceFile(path, {contents});
}

}  // namespace plait
