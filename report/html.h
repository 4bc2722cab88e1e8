// An inspection as one page that needs nothing else: the viewer in report/viewer/, and its data.

#ifndef PLAIT_REPORT_HTML_H_
#define PLAIT_REPORT_HTML_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "report/inspection.h"

namespace plait {

inline constexpr std::string_view kHtmlOpening = "<!doctype html>\n<!-- Written by Plait. -->\n";

// More would take a browser gigabytes.
inline constexpr int64_t kMostStepsInAPage = 100'000;

absl::StatusOr<std::string> HtmlOf(const Inspection& inspection);

// That page as an element of another, such as a notebook, which it has no access to.
absl::StatusOr<std::string> HtmlFrameOf(const Inspection& inspection);

// Text as it must be written in an element, or in an attribute between double quotes.
std::string EscapeHtml(std::string_view text);

}  // namespace plait

#endif  // PLAIT_REPORT_HTML_H_
