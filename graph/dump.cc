#include "graph/dump.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/build_ssa.h"
#include "ops/conv_chain.h"
#include "ops/region.h"

namespace plait {
namespace {

std::string NameLabel(std::string_view name) {
  const std::string escaped = absl::Utf8SafeCEscape(name);
  const bool plain = escaped == name && name != "_" && !absl::ascii_isdigit(name[0]) &&
                     name[0] != '-' && name.find_first_of(" ,=()[]{}#$%@^") == name.npos;
  return plain ? escaped : absl::StrCat("\"", escaped, "\"");
}

std::string ConstantLabel(const Tensor& value) {
  const std::string elements = IsFloat(value.dtype()) ? absl::StrJoin(value.ToDoubles(), ",")
                                                      : absl::StrJoin(value.ToInts(), ",");
  return value.rank() == 0 ? elements : absl::StrCat("[", elements, "]");
}

std::string ChangedAttributes(const OpContext& op) {
  std::vector<Attribute> changed;
  for (const Attribute& attribute : op.attrs.all()) {
    if (attribute.name == "code" && op.def->name.starts_with("plait.")) continue;
    const AttrValue* standard = op.def->defaults.Find(attribute.name);
    if (standard && Attributes{attribute} == Attributes{{attribute.name, *standard}}) continue;
    changed.push_back(attribute);
    if (const auto* tensor = std::get_if<Tensor>(&attribute.value);
        tensor && IsPlain(tensor->dtype()) && tensor->elements() == 1) {
      changed.back().value = static_cast<float>(tensor->ToDoubles()[0]);
    }
  }
  return changed.empty() ? "" : absl::StrCat(" {", Attributes(std::move(changed)).ToString(), "}");
}

// The op on the labels of its inputs, with any region written as a formula.
std::string CallOn(const OpContext& op, std::vector<std::string> inputs) {
  const std::string_view type = op.def->name;
  if (type == "plait.ConvChain") {
    const ConvChain chain(op);
    std::vector<std::string> stages;
    for (int i = 0; const OpContext& stage : chain.stages()) {
      const auto first = inputs.begin() + chain.shift(i);
      std::vector<std::string> own(first, first + stage.num_inputs());
      if (i++ > 0) own[0] = "$";
      stages.push_back(CallOn(stage, std::move(own)));
    }
    return absl::StrCat(type, "(", absl::StrJoin(stages, " | "), ")");
  }
  std::string epilogue;
  if (type == "plait.Elementwise" || type == "plait.Sum") {
    const int count = static_cast<int>(inputs.size());
    inputs = {Region::Parse(op.attrs.String("code"), count).Formula(inputs)};
  } else if ((type == "plait.MatMul" || type == "plait.Conv") && !op.attrs.String("code").empty()) {
    std::vector<std::string> operands = {"$"};
    operands.insert(operands.end(), inputs.begin() + 2, inputs.end());
    epilogue = " then " + EpilogueOf(op).Formula(operands);
    inputs.resize(2);
  }
  return absl::StrCat(type, "(", absl::StrJoin(inputs, ", "), ")", ChangedAttributes(op), epilogue);
}

}  // namespace

std::vector<std::string> Labels(const Graph& graph) {
  constexpr int64_t kMostWrittenOut = 8;
  std::vector<std::string> labels(graph.vars.size());
  for (size_t value = 0; value < labels.size(); ++value) {
    const VarHandle& var = graph.vars[value];
    const bool constant = var.kind == VarKind::kConstant && var.constant;
    if (constant && IsPlain(var.type.dtype) && var.type.rank() <= 1 &&
        var.type.elements() <= kMostWrittenOut) {
      labels[value] = ConstantLabel(*var.constant);
    } else if (!var.name.empty()) {
      labels[value] = NameLabel(var.name);
      if (var.version > 0) absl::StrAppend(&labels[value], "@", var.version);
    } else if (constant) {
      labels[value] = var.type.ToString();
    }
  }
  int unnamed = 0;
  int dummies = 0;
  for (const OpHandle& op : graph.ops) {
    for (Value output : op.outputs) {
      if (!labels[output].empty()) continue;
      labels[output] = graph.vars[output].kind == VarKind::kDummy ? absl::StrCat("^", dummies++)
                                                                  : absl::StrCat("%", unnamed++);
    }
  }
  return labels;
}

std::string CallText(const Graph& graph, const OpHandle& op, absl::Span<const std::string> labels) {
  std::vector<std::string> inputs;
  for (Value input : op.inputs) inputs.push_back(input == kNoValue ? "_" : labels[input]);
  return CallOn(graph.ContextOf(op), std::move(inputs));
}

std::string StateLabel(const Graph& graph, const Commit& commit) {
  const std::vector<StateVariable>& state = graph.program->state;
  const size_t own = commit.state % (state.size() + 1);  // Each replica has a run of slots.
  return NameLabel(own < state.size() ? state[own].name : GeneratorState(0).name);
}

std::string Dump(const Graph& graph, bool origins) {
  const std::vector<std::string> labels = Labels(graph);
  const auto use = [&](std::string* out, Value value) { *out += labels[value]; };
  const auto define = [&](std::string* out, Value value) {
    *out += labels[value];
    if (graph.typed && graph.vars[value].kind != VarKind::kDummy) {
      absl::StrAppend(out, ": ", graph.type(value).ToString());
    }
  };

  std::string text;
  if (!graph.inputs.empty()) text = "input " + absl::StrJoin(graph.inputs, ", ", define) + "\n";
  for (const OpHandle& op : graph.ops) {
    absl::StrAppend(&text, absl::StrJoin(op.outputs, ", ", define), " = ",
                    CallText(graph, op, labels));
    if (!op.waits.empty()) absl::StrAppend(&text, " after ", absl::StrJoin(op.waits, ", ", use));
    if (!op.place.is_host()) absl::StrAppend(&text, " on ", op.place.ToString());
    if (origins && !op.origins.empty()) absl::StrAppend(&text, "  # ", graph.Describe(op.origins));
    text += '\n';
  }
  for (const Commit& commit : graph.commits) {
    absl::StrAppend(&text, "commit ", StateLabel(graph, commit), " = ", labels[commit.value], "\n");
  }
  return absl::StrCat(text, "return ", absl::StrJoin(graph.outputs, ", ", use), "\n");
}

}  // namespace plait
