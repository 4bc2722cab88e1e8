#include "python/inspecting.h"

#include <chrono>
#include <string>
#include <vector>

#include "device/printable.h"
#include "python/argument.h"
#include "python/ctrl_c.h"
#include "python/text.h"
#include "report/html.h"

namespace plait::python {
namespace {

// Returns `look(function, inputs, whether any are made up)`, which is called without the GIL.
template <typename Result, typename Look>
absl::StatusOr<Result> Examine(BoundSession& self, nb::handle feeds, nb::handle fetch,
                               nb::handle entry, Look look) {
  const BoundFunction& bound = self.Select(entry, fetch);
  std::vector<nb::object> holders(bound.input_names.size());
  std::vector<WantedInput> wanted;
  std::vector<Tensor> inputs = self.ToInputs(
      bound, feeds.is_none() ? nb::dict() : nb::borrow(feeds), absl::MakeSpan(holders), &wanted);
  absl::StatusOr<Result> result;
  const RunResult outcome = RunHeedingCtrlC([&]() -> RunResult {
    const auto made =
        MakeUpInputs(bound.function->inputs(), wanted, self.seed(), absl::MakeSpan(inputs));
    RETURN_IF_ERROR(Within(self.source(), made.status()));
    result = look(*bound.function, absl::MakeConstSpan(inputs), !wanted.empty());
    RETURN_IF_ERROR(result.status());
    return std::vector<Tensor>();
  });
  RETURN_IF_ERROR(outcome.status());
  return result;
}

Inspection Inspect(BoundSession& self, nb::handle feeds, nb::handle fetch, nb::handle entry) {
  const auto inspect = [](Function& function, auto inputs, bool) {
    return function.Inspect(inputs);
  };
  return OrRaise(Examine<Inspection>(self, feeds, fetch, entry, inspect));
}

Inspection Profile(BoundSession& self, nb::handle feeds, nb::handle fetch, nb::handle entry,
                   nb::handle runs, nb::handle commit) {
  const InspectOptions options = {.timed = true,
                                  .runs = Argument("runs", ToCount<int>(runs)),
                                  .commits = Argument("commit", ToFlag(commit))};
  const auto profile = [&](Function& function, auto inputs,
                           bool any_made_up) -> absl::StatusOr<Inspection> {
    if (options.commits && any_made_up) {
      return Invalid("commit: real steps would learn from made-up inputs, so feed them all");
    }
    return function.Inspect(inputs, options);
  };
  return OrRaise(Examine<Inspection>(self, feeds, fetch, entry, profile));
}

CheckReport Check(BoundSession& self, nb::handle feeds, nb::handle fetch, nb::handle entry) {
  const auto check = [](Function& function, auto inputs, bool any_made_up) {
    absl::StatusOr<CheckReport> report = function.Check(inputs);
    if (report.ok() && any_made_up) report->ExcuseNan();
    return report;
  };
  return OrRaise(Examine<CheckReport>(self, feeds, fetch, entry, check));
}

// A notebook calls this unasked, so it raises nothing, and gives up on a loop that goes on.
nb::object Picture(BoundSession& self) {
  const auto draw = [](Function& function, auto inputs, bool) -> absl::StatusOr<std::string> {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
    ASSIGN_OR_RETURN(const Inspection inspection, function.Inspect(inputs, {.deadline = deadline}));
    return HtmlFrameOf(inspection);
  };
  const auto frame = Examine<std::string>(self, nb::none(), nb::none(), nb::none(), draw);
  if (frame.ok()) return FromText(*frame);
  return FromText(absl::StrCat("<p>This session cannot be drawn for made-up inputs, so give yours ",
                               "to <code>inspect(feeds)</code>.</p><pre>",
                               EscapeHtml(Printable(frame.status().message())), "</pre>"));
}

}  // namespace

void DefineInspecting(SessionClass& session) {
  session
      .def("inspect", &Inspect, Any("feeds") = nb::none(), Any("fetch") = nb::none(),
           Any("entry") = nb::none(),
           "The graph and the plan. Inputs that are not fed are made up.")
      .def("profile", &Profile, Any("feeds") = nb::none(), Any("fetch") = nb::none(),
           Any("entry") = nb::none(), Any("runs") = 0, Any("commit") = false,
           "Like `inspect`, and times each op. State changes only with `commit`.")
      .def("check", &Check, Any("feeds") = nb::none(), Any("fetch") = nb::none(),
           Any("entry") = nb::none(),
           "Names the first op that yields a NaN, or departs from the reference tier.")
      .def("_repr_html_", &Picture);
}

}  // namespace plait::python
