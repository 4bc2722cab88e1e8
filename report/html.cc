#include "report/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "device/error.h"
#include "report/inspection_json.h"
#include "report/json_text.h"

namespace plait {
namespace {

// All but the data, which comes last.
constexpr char kViewer[] =
#include "report/viewer/page.inc"
    ;

}  // namespace

absl::StatusOr<std::string> HtmlOf(const Inspection& inspection) {
  int64_t steps = 0;
  for (const PlanView& plan : inspection.plans) steps += std::ssize(plan.steps);
  if (steps > kMostStepsInAPage) {
    return Unsupported(inspection.title, ": a page shows at most ", kMostStepsInAPage,
                       " ops, and this has ", steps, ": fetch an earlier value to see a part");
  }
  const std::string json = JsonText(inspection);
  // With no "<" in it, nothing can end the element or open a comment.
  return absl::StrCat(kHtmlOpening, kViewer, R"(<script type="application/json" id="inspection">)",
                      absl::StrReplaceAll(json, {{"<", "\\u003c"}}), "</script>\n");
}

absl::StatusOr<std::string> HtmlFrameOf(const Inspection& inspection) {
  ASSIGN_OR_RETURN(const std::string page, HtmlOf(inspection));
  return absl::StrCat(
      R"(<iframe sandbox="allow-scripts" style="width: 100%; height: 600px; border: 0" title=")",
      EscapeHtml(inspection.title), R"(" srcdoc=")", EscapeHtml(page), R"("></iframe>)");
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace plait
