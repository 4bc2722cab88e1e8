#include "report/dot.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "device/printable.h"
#include "report/profile_text.h"

namespace plait {
namespace {

// Graphviz reads backslashes and HTML's entities in a label, and refuses a very long one.
std::string Label(std::vector<std::string> lines) {
  constexpr size_t kMostBytes = 200;
  std::erase(lines, "");
  for (std::string& line : lines) {
    if (line.size() > kMostBytes) line = Printable(line.substr(0, kMostBytes)) + "...";
    absl::StrReplaceAll({{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}, &line);
  }
  return absl::StrCat("label=\"", absl::StrJoin(lines, "\\n"), "\"");
}

// Each node's identifier begins with `prefix`.
void AppendPlan(const PlanView& plan, const std::string& prefix, std::string& dot) {
  const auto step_node = [&](int step) { return absl::StrCat(prefix, "step", step); };
  std::vector<std::string> writers(plan.values.size());
  const auto add_edge = [&](int value, const std::string& reader) {
    if (writers[value].empty()) return;
    const bool is_dummy = plan.values[value].kind == "dummy";
    absl::StrAppendFormat(&dot, "  %s -> %s [%s];\n", writers[value], reader,
                          is_dummy ? "style=dotted" : Label({plan.values[value].type}));
  };
  for (size_t i = 0; i < plan.values.size(); ++i) {
    if (plan.values[i].kind != "input") continue;
    writers[i] = absl::StrCat(prefix, "input", i);
    absl::StrAppendFormat(&dot, "  %s [shape=oval, %s];\n", writers[i],
                          Label({plan.values[i].label}));
  }
  constexpr size_t kColours = 9;  // In the scheme.
  std::map<std::string_view, size_t> colours;
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const PlanView::Step& step = plan.steps[i];
    std::vector<SourceOp> sources;
    for (int source : step.sources) sources.push_back(plan.sources[source]);
    const std::string& stream = plan.strands[step.strand].stream;
    absl::StrAppendFormat(&dot, "  %s [fillcolor=%d, %s];\n", step_node(i),
                          colours.try_emplace(stream, colours.size()).first->second % kColours + 1,
                          Label({step.type, SourcesText(sources), stream,
                                 step.nanos > 0 ? TimeText(step.nanos) : ""}));
    for (int input : step.inputs) add_edge(input, step_node(i));
    for (int output : step.outputs) writers[output] = step_node(i);
  }
  for (size_t i = 0; const PlanView::Result& result : plan.results) {
    const std::string node = absl::StrCat(prefix, "result", i++);
    absl::StrAppendFormat(&dot, "  %s [shape=%s, %s];\n", node,
                          result.is_state ? "cylinder" : "oval", Label({result.name}));
    add_edge(result.value, node);
  }
  for (const auto& [from, to, kind] : plan.waits) {
    if (kind == "order") continue;
    absl::StrAppendFormat(&dot, "  %s -> %s [style=dashed, color=darkorange, %s];\n",
                          step_node(from), step_node(to), Label({kind}));
  }
}

}  // namespace

std::string DotOf(const Inspection& inspection) {
  std::string dot = absl::StrCat(
      kDotOpening, "\n  graph [labelloc=t, ", Label({inspection.title}), "];\n",
      "  node [shape=box, style=\"rounded,filled\", colorscheme=set39, fillcolor=9];\n");
  if (inspection.plans.size() == 1) {
    AppendPlan(inspection.plans[0], "", dot);
    return dot + "}\n";
  }
  for (size_t i = 0; const PlanView& plan : inspection.plans) {
    absl::StrAppendFormat(&dot, "subgraph cluster%d {\n  %s;\n", i, Label({plan.name}));
    AppendPlan(plan, absl::StrCat("plan", i++, "_"), dot);
    dot += "}\n";
  }
  return dot + "}\n";
}

}  // namespace plait
