#include "graph/dump.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/build_ssa.h"

namespace plait {
namespace {

std::string ConstantLabel(const Tensor& value) {
  const std::string elements = IsFloat(value.dtype()) ? absl::StrJoin(value.ToDoubles(), ",")
                                                      : absl::StrJoin(value.ToInts(), ",");
  return value.rank() == 0 ? elements : absl::StrCat("[", elements, "]");
}

std::string ChangedAttributes(const OpHandle& op) {
  std::vector<Attribute> changed;
  for (const Attribute& attribute : op.attrs.all()) {
    const AttrValue* standard = op.def->attrs.Find(attribute.name);
    if (!standard || Attributes{attribute} != Attributes{{attribute.name, *standard}}) {
      changed.push_back(attribute);
    }
  }
  return changed.empty() ? "" : absl::StrCat(" {", Attributes(std::move(changed)).ToString(), "}");
}

}  // namespace

std::vector<std::string> Labels(const Graph& graph) {
  constexpr int64_t kMostWrittenOut = 6;
  std::vector<std::string> labels(graph.vars.size());
  for (size_t value = 0; value < labels.size(); ++value) {
    const VarHandle& var = graph.vars[value];
    if (var.constant && var.type.rank() <= 1 && var.type.elements() <= kMostWrittenOut) {
      labels[value] = ConstantLabel(*var.constant);
    } else if (!var.name.empty()) {
      labels[value] = absl::Utf8SafeCEscape(var.name);
      if (var.version > 0) absl::StrAppend(&labels[value], "@", var.version);
    } else if (var.constant) {
      labels[value] = var.type.ToString();
    }
  }
  int unnamed = 0;
  for (const OpHandle& op : graph.ops) {
    for (Value output : op.outputs) {
      if (!labels[output].empty()) continue;
      labels[output] = absl::StrCat(graph.vars[output].kind == VarKind::kDummy ? "^" : "%", unnamed++);
    }
  }
  return labels;
}

std::string Dump(const Graph& graph, bool origins) {
  const std::vector<std::string> labels = Labels(graph);
  const auto use = [&](std::string* out, Value value) {
    *out += value == kNoValue ? "_" : labels[value];
  };
  const auto define = [&](std::string* out, Value value) {
    *out += labels[value];
    if (graph.typed && graph.vars[value].kind != VarKind::kDummy) {
      absl::StrAppend(out, ": ", graph.type(value).ToString());
    }
  };

  std::string text;
  if (!graph.inputs.empty()) text = "input " + absl::StrJoin(graph.inputs, ", ", define) + "\n";
  for (const OpHandle& op : graph.ops) {
    absl::StrAppend(&text, absl::StrJoin(op.outputs, ", ", define), " = ", op.def->name, "(",
                    absl::StrJoin(op.inputs, ", ", use), ")", ChangedAttributes(op));
    if (!op.waits.empty()) absl::StrAppend(&text, " after ", absl::StrJoin(op.waits, ", ", use));
    if (!op.place.is_host()) absl::StrAppend(&text, " on ", op.place.ToString());
    if (origins && !op.origins.empty()) absl::StrAppend(&text, "  # ", graph.Describe(op.origins));
    text += '\n';
  }
  const std::vector<StateVariable>& state = graph.program->state;
  for (const auto& [slot, value] : graph.commits) {
    const std::string name = slot < std::ssize(state) ? state[slot].name : GeneratorState(0).name;
    absl::StrAppend(&text, "commit ", absl::Utf8SafeCEscape(name), " = ", labels[value], "\n");
  }
  return absl::StrCat(text, "return ", absl::StrJoin(graph.outputs, ", ", use), "\n");
}

}  // namespace plait
