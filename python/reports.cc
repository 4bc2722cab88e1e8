#include "python/reports.h"

#include <filesystem>
#include <string>

#include "api/session.h"
#include "python/argument.h"
#include "python/gil.h"
#include "python/text.h"
#include "report/inspection_json.h"
#include "report/json_text.h"
#include "report/profile_text.h"
#include "report/report_file.h"
#include "report/trace_json.h"

namespace plait::python {
namespace {

absl::Status SaveInspection(const Inspection& inspection, const std::string& path) {
  const std::filesystem::path extension = std::filesystem::path(path).extension();
  if (extension == ".dot") return SaveReport(path, kDotReport, DotOf(inspection));
  if (extension != ".html") return Invalid(path, ": expected a name that ends in .html or .dot");
  ASSIGN_OR_RETURN(const std::string page, HtmlOf(inspection));
  return SaveReport(path, kHtmlReport, page);
}

nb::object TextOf(const Inspection& inspection) {
  return FromText(inspection.runs > 0 ? ProfileText(inspection) : inspection.text);
}

nb::object TimesOf(const Inspection& inspection) {
  return nb::module_::import_("json").attr("loads")(FromText(JsonText(inspection.times)));
}

template <absl::StatusOr<std::string> (*kRender)(const Inspection&)>
nb::object Rendered(const Inspection& inspection) {
  return FromText(OrRaise(WithoutGil([&] { return kRender(inspection); })));
}

void DefineInspection(nb::module_& module) {
  nb::class_<Inspection>(module, "Inspection",
                         "A graph and its plan, and from `Session.profile` the time of each op.")
      .def("__str__", &TextOf)
      .def("__repr__", &TextOf)
      .def("_repr_html_", &Rendered<HtmlFrameOf>)
      .def("html", &Rendered<HtmlOf>, "A page with the graph, the timeline and the arenas.")
      .def(
          "dot", [](const Inspection& inspection) { return FromText(DotOf(inspection)); },
          "The graph, for Graphviz.")
      .def(
          "save",
          [](const Inspection& inspection, nb::handle file) {
            const std::string path = Argument("path", ToPath(file));
            OrRaise(WithoutGil([&] { return SaveInspection(inspection, path); }));
          },
          Any("path"), "Writes a .html or a .dot file.")
      .def_prop_ro("text", [](const Inspection& inspection) { return FromText(inspection.text); })
      .def_prop_ro("times", &TimesOf)
      .def_ro("runs", &Inspection::runs);
}

void DefineCheckReport(nb::module_& module) {
  const auto text = [](const CheckReport& report) { return FromText(report.ToString()); };
  nb::class_<CheckReport>(module, "CheckReport", "What `Session.check` found. True if all is well.")
      .def("__str__", text)
      .def("__repr__", text)
      .def("__bool__", &CheckReport::ok)
      .def_prop_ro("ok", &CheckReport::ok)
      .def_ro("kernels", &CheckReport::kernels)
      .def_ro("worst_error", &CheckReport::worst_error)
      .def_prop_ro("failures", [](const CheckReport& report) { return FromNames(report.failures); })
      .def_prop_ro("nan", [](const CheckReport& report) {
        return report.nan.empty() ? nb::none() : FromText(report.nan);
      });
}

void DefineTrace(nb::module_& module) {
  nb::class_<BoundTrace>(module, "Trace",
                         "When each kernel ran, in the sessions that are given it.")
      .def(nb::init<>())
      .def(
          "save",
          [](const BoundTrace& bound, nb::handle file) {
            const std::string path = Argument("path", ToPath(file));
            OrRaise(WithoutGil(
                [&] { return SaveReport(path, kTraceReport, TraceJson(*bound.trace)); }));
          },
          Any("path"), "Writes a JSON file for Perfetto.");
}

}  // namespace

void DefineReports(nb::module_& module) {
  DefineInspection(module);
  DefineCheckReport(module);
  DefineTrace(module);
}

}  // namespace plait::python
