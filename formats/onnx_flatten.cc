#include "formats/onnx_flatten.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "formats/nesting.h"
#include "formats/onnx_functions.h"
#include "formats/onnx_model.h"

namespace plait {
namespace {

// What inlining may add to a model: protobuf's own limit, or about four million nodes.
constexpr double kMostInlinedBytes = 0x1p31;

struct Scope;

// One use of a function.
struct Call {
  const onnx::NodeProto& node;
  const onnx::FunctionProto& function;
  const Scope& caller;
  std::string name;
};

// The variables of one graph, or of one use of a function.
struct Scope {
  struct Variable {
    std::string name;       // In the flat model. Empty for an input that a call leaves out.
    bool assigned = false;  // By now, in the order of the nodes.
  };

  // `name`, set apart from the same one in other uses of the function.
  std::string Qualify(std::string_view name) const {
    return call == nullptr ? std::string(name) : absl::StrCat(call->name, "/", name);
  }

  // The innermost that is assigned by now. Failing that, the nodes are out of order, and it is the
  // innermost of all.
  const Variable* Find(const std::string& name) const {
    const Variable* later = nullptr;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->variables.find(name);
      if (found == scope->variables.end()) continue;
      if (found->second.assigned) return &found->second;
      if (later == nullptr) later = &found->second;
    }
    return later;
  }

  const Scope* outer = nullptr;  // Null for the main graph and for a function's body.
  const Call* call = nullptr;    // Null outside functions.
  std::unordered_map<std::string, Variable> variables;
};

// An attribute's value, and the scope that it was written in.
struct Binding {
  const onnx::AttributeProto* value = nullptr;
  const Scope* scope = nullptr;
};

// Follows references to a function's attributes. They may lead to no value.
Binding Bind(const onnx::AttributeProto& attribute, const Scope& scope) {
  const std::string& name = attribute.ref_attr_name();
  if (name.empty() || scope.call == nullptr) return {&attribute, &scope};
  for (const onnx::AttributeProto& given : scope.call->node.attribute()) {
    if (given.name() != name) continue;
    if (const Binding found = Bind(given, scope.call->caller); found.value) return found;
  }
  for (const onnx::AttributeProto& fallback : scope.call->function.attribute_proto()) {
    if (fallback.name() == name) return {&fallback, &scope};
  }
  return {};
}

std::string NameOf(const onnx::NodeProto& node, int index) {
  return node.name().empty() ? absl::StrCat(node.op_type(), "#", index) : node.name();
}

absl::Status CheckCall(const onnx::NodeProto& node, const onnx::FunctionProto& function) {
  if (node.input_size() > function.input_size() || node.output_size() > function.output_size()) {
    return Invalid("it has ", node.input_size(), " inputs and ", node.output_size(),
                   " outputs, but the function has ", function.input_size(), " and ",
                   function.output_size());
  }
  std::unordered_set<std::string_view> known(function.attribute().begin(),
                                             function.attribute().end());
  for (const onnx::AttributeProto& fallback : function.attribute_proto())
    known.insert(fallback.name());
  std::unordered_set<std::string_view> seen;
  for (const onnx::AttributeProto& given : node.attribute()) {
    if (!known.contains(given.name())) {
      return Invalid("the function has no attribute \"", given.name(), "\"");
    }
    // `Bind` would follow each, at every depth of calls.
    if (!seen.insert(given.name()).second) {
      return Invalid("attribute \"", given.name(), "\" is repeated");
    }
  }
  return absl::OkStatus();
}

class Flattener {
 public:
  Flattener(const onnx::ModelProto& model, OnnxFunctions functions)
      : opset_(FindDefaultOpset(model)), functions_(std::move(functions)) {}

  absl::Status FlattenMain(onnx::GraphProto& graph) {
    Scope scope;
    const auto keep = [&](const std::string& name, bool assigned) {
      scope.variables.try_emplace(name, Scope::Variable{name, assigned});
      taken_.insert(name);
    };
    for (const auto& input : graph.input()) keep(input.name(), true);
    for (const auto& tensor : graph.initializer()) keep(tensor.name(), true);
    for (const auto& tensor : graph.sparse_initializer()) keep(tensor.values().name(), true);
    for (const onnx::NodeProto& node : graph.node()) {
      for (const std::string& name : node.output()) keep(name, false);
    }
    main_ = &graph;
    RETURN_IF_ERROR(CheckRoomForCalls(graph.node()));
    RETURN_IF_ERROR(FlattenNodes(std::exchange(*graph.mutable_node(), {}), scope, graph));
    return RenameOutputs(scope, graph);
  }

 private:
  absl::Status CheckRoom(double bytes) const {
    if (bytes <= room_) return absl::OkStatus();
    return Unsupported("with its functions inlined, the model would take over 2 GiB");
  }

  // Refuses too many calls before the first is inlined. A faulty one is left for `Inline` to name.
  absl::Status CheckRoomForCalls(const OnnxNodes& nodes) const {
    OnnxFunctions functions = functions_;
    double bytes = 0;
    const auto count = [&](const onnx::NodeProto& node, int /*depth*/) {
      if (const onnx::FunctionProto* function = functions.Find(node))
        bytes += functions.InlinedFootprint(*function).value_or(0);
    };
    for (int index = 0; index < nodes.size(); ++index) {
      count(nodes[index], 0);
      for (const onnx::AttributeProto& attribute : nodes[index].attribute())
        ForEachNode(attribute.g().node(), count);
      if (const absl::Status room = CheckRoom(bytes); !room.ok())
        return Within(absl::StrCat("node \"", NameOf(nodes[index], index), "\""), room);
    }
    return Within("inlining its functions", CheckHostRoom(static_cast<int64_t>(2 * bytes)));
  }

  absl::Status Spend(double bytes) {
    RETURN_IF_ERROR(CheckRoom(bytes));
    room_ -= bytes;
    return absl::OkStatus();
  }

  // Gives `name` a variable, and returns its name in the flat model.
  absl::StatusOr<std::string> Declare(const std::string& name, bool assigned, Scope& scope) {
    const std::string wanted = scope.Qualify(name);
    std::string unique = wanted;
    while (!taken_.insert(unique).second) unique = absl::StrCat(wanted, "~", ++clashes_);
    RETURN_IF_ERROR(Spend(static_cast<double>(unique.size())));
    if (scope.variables.emplace(name, Scope::Variable{unique, assigned}).second) return unique;
    return Invalid("\"", name, "\" is defined twice");
  }

  absl::Status DeclareOutputs(const OnnxNodes& nodes, Scope& scope) {
    for (const onnx::NodeProto& node : nodes) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) RETURN_IF_ERROR(Declare(name, false, scope).status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Rename(const Scope& scope, std::string& name) {
    if (name.empty()) return absl::OkStatus();
    const Scope::Variable* variable = scope.Find(name);
    if (variable == nullptr) return Invalid("reads \"", name, "\", which is undefined");
    name = variable->name;
    return Spend(static_cast<double>(name.size()));
  }

  absl::Status RenameOutputs(const Scope& scope, onnx::GraphProto& graph) {
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
      RETURN_IF_ERROR(Within("an output", Rename(scope, *output.mutable_name())));
    }
    return absl::OkStatus();
  }

  absl::Status FlattenSubgraph(onnx::GraphProto& graph, const Scope& outer) {
    if (++graph_depth_ > kDeepestNesting) return NestedTooDeeply("subgraphs");
    Scope scope{.outer = &outer, .call = outer.call};
    const auto declare = [&](auto& proto) -> absl::Status {
      ASSIGN_OR_RETURN(*proto.mutable_name(), Declare(proto.name(), true, scope));
      return absl::OkStatus();
    };
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      RETURN_IF_ERROR(declare(tensor));
      *main_->add_initializer() = std::move(tensor);
    }
    for (onnx::SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) {
      RETURN_IF_ERROR(declare(*tensor.mutable_values()));
      *main_->add_sparse_initializer() = std::move(tensor);
    }
    graph.clear_initializer();
    graph.clear_sparse_initializer();
    graph.clear_value_info();
    // Before version 4 of the format, every initializer had to be an input too.
    google::protobuf::erase_if(*graph.mutable_input(), [&](const onnx::ValueInfoProto& input) {
      return scope.variables.contains(input.name());
    });
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) RETURN_IF_ERROR(declare(input));
    RETURN_IF_ERROR(DeclareOutputs(graph.node(), scope));
    RETURN_IF_ERROR(FlattenNodes(std::exchange(*graph.mutable_node(), {}), scope, graph));
    --graph_depth_;
    return RenameOutputs(scope, graph);
  }

  absl::Status FlattenNodes(OnnxNodes nodes, Scope& scope, onnx::GraphProto& flat) {
    for (int index = 0; index < nodes.size(); ++index) {
      onnx::NodeProto& node = nodes[index];
      const std::string name = NameOf(node, index);
      const auto outputs = node.output();
      RETURN_IF_ERROR(Within(absl::StrCat("node \"", name, "\""),
                             FlattenNode(node, scope.Qualify(name), scope, flat)));
      for (const std::string& output : outputs) scope.variables[output].assigned = true;
    }
    return absl::OkStatus();
  }

  absl::Status FlattenNode(onnx::NodeProto& node, std::string name, const Scope& scope,
                           onnx::GraphProto& flat) {
    RETURN_IF_ERROR(Spend(static_cast<double>(name.size())));
    for (std::string& input : *node.mutable_input()) RETURN_IF_ERROR(Rename(scope, input));
    for (std::string& output : *node.mutable_output()) {
      if (!output.empty()) output = scope.variables.at(output).name;
    }
    if (const onnx::FunctionProto* function = functions_.Find(node)) {
      return Inline({node, *function, scope, std::move(name)}, flat);
    }
    RETURN_IF_ERROR(FlattenAttributes(node, scope));
    if (scope.call != nullptr) {
      node.set_name(std::move(name));
      NoteOpset(scope.call->function, node);
    }
    *flat.add_node() = std::move(node);
    return absl::OkStatus();
  }

  absl::Status FlattenAttributes(onnx::NodeProto& node, const Scope& scope) {
    for (onnx::AttributeProto& written : std::exchange(*node.mutable_attribute(), {})) {
      const auto [value, origin] = Bind(written, scope);
      if (value == nullptr) continue;
      onnx::AttributeProto& attribute = *node.add_attribute();
      if (value == &written) {
        attribute = std::move(written);
      } else {
        RETURN_IF_ERROR(Spend(Footprint(*value, value->g().node())));
        attribute = *value;
        attribute.set_name(written.name());
      }
      if (!attribute.has_g()) continue;
      RETURN_IF_ERROR(Within(attribute.name(), FlattenSubgraph(*attribute.mutable_g(), *origin)));
    }
    return absl::OkStatus();
  }

  void NoteOpset(const onnx::FunctionProto& function, onnx::NodeProto& node) const {
    const onnx::OperatorSetIdProto* own = FindDefaultOpset(function);
    if (own == nullptr || !IsDefaultDomain(node.domain())) return;
    if (opset_ != nullptr && opset_->version() == own->version()) return;
    onnx::StringStringEntryProto& note = *node.add_metadata_props();
    note.set_key(kOpsetNote);
    note.set_value(absl::StrCat(own->version()));
  }

  // The operands of `call.node` have their flat names.
  absl::Status Inline(const Call& call, onnx::GraphProto& flat) {
    const onnx::FunctionProto& function = call.function;
    if (++call_depth_ > kDeepestNesting) return NestedTooDeeply("calls of functions");
    RETURN_IF_ERROR(CheckCall(call.node, function));
    ASSIGN_OR_RETURN(const double in_all, functions_.InlinedFootprint(function));
    RETURN_IF_ERROR(CheckRoom(in_all));
    RETURN_IF_ERROR(Spend(Footprint(function, function.node())));

    Scope body{.call = &call};
    for (int i = 0; i < function.input_size(); ++i) {
      body.variables[function.input(i)] = {i < call.node.input_size() ? call.node.input(i) : "",
                                           true};
    }
    RETURN_IF_ERROR(DeclareOutputs(function.node(), body));

    // A result is made under the caller's name for it, unless it has one already.
    std::unordered_set<std::string_view> named(function.input().begin(), function.input().end());
    OnnxNodes copies;
    for (int i = 0; i < call.node.output_size(); ++i) {
      if (call.node.output(i).empty()) continue;
      const auto result = body.variables.find(function.output(i));
      if (result == body.variables.end()) {
        return Invalid("the function never assigns its output \"", function.output(i), "\"");
      }
      if (named.insert(function.output(i)).second) {
        result->second.name = call.node.output(i);
        continue;
      }
      RETURN_IF_ERROR(Spend(static_cast<double>(call.name.size() + result->second.name.size())));
      onnx::NodeProto& copy = *copies.Add();
      copy.set_op_type("Identity");
      copy.set_name(body.Qualify(function.output(i)));
      copy.add_input(result->second.name);
      copy.add_output(call.node.output(i));
      NoteOpset(function, copy);
    }
    RETURN_IF_ERROR(FlattenNodes(function.node(), body, flat));
    flat.mutable_node()->MergeFrom(copies);
    --call_depth_;
    return absl::OkStatus();
  }

  const onnx::OperatorSetIdProto* opset_;
  OnnxFunctions functions_;
  onnx::GraphProto* main_ = nullptr;
  std::unordered_set<std::string> taken_ = {""};
  int64_t clashes_ = 0;
  double room_ = kMostInlinedBytes;
  int graph_depth_ = 0;
  int call_depth_ = 0;
};

}  // namespace

absl::Status FlattenOnnxModel(onnx::ModelProto& model) {
  const auto has_subgraph = [](const onnx::NodeProto& node) {
    return std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
  };
  if (model.functions().empty() && std::ranges::none_of(model.graph().node(), has_subgraph)) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(OnnxFunctions functions, OnnxFunctions::Of(model));
  RETURN_IF_ERROR(Flattener(model, std::move(functions)).FlattenMain(*model.mutable_graph()));
  model.clear_functions();
  return absl::OkStatus();
}

}  // namespace plait
