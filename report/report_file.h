// The files of traces and drawings. One replaces nothing but an earlier one of its kind, so a slip
// such as `--html model.onnx` costs nothing.

#ifndef PLAIT_REPORT_REPORT_FILE_H_
#define PLAIT_REPORT_REPORT_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "report/dot.h"
#include "report/html.h"

namespace plait {

struct ReportKind {
  std::string_view name;
  std::string_view opening;  // What every such file begins with.
};

inline constexpr ReportKind kTraceReport = {"trace", R"({"traceEvents")"};
inline constexpr ReportKind kHtmlReport = {"page of Plait's", kHtmlOpening};
inline constexpr ReportKind kDotReport = {"graph of Plait's", kDotOpening};

// Makes sure, ahead of the work, that it can be saved. It makes the folder if need be.
absl::Status ClaimReport(const std::string& path, ReportKind kind);

absl::Status SaveReport(const std::string& path, ReportKind kind, std::string_view contents);

}  // namespace plait

#endif  // PLAIT_REPORT_REPORT_FILE_H_
