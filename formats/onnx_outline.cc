#include "formats/onnx_outline.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "formats/elements.h"
#include "formats/mapped_file.h"
#include "formats/onnx_model.h"
#include "formats/onnx_sequences.h"

namespace plait {
namespace {

constexpr int64_t kLargestInlineTensor = 1024;
constexpr int64_t kLargestInlineTotal = int64_t{7} << 28;  // Leaves room below protobuf's 2 GiB.
constexpr char kExternalPadding[64] = {};

std::string_view Note(const auto& proto, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

// The string literals in a piece of Python, such as "['', 'fc', 'linear']".
Strings Literals(std::string_view text) {
  const Strings pieces = absl::StrSplit(text, '\'');
  Strings literals;
  for (size_t i = 1; i + 1 < pieces.size(); i += 2) literals.push_back(pieces[i]);
  return literals;
}

// The TorchScript exporter names an op "/layer1/layer1.0/conv/Conv".
std::string ModuleInName(std::string_view name) {
  std::string module, previous;
  const Strings parts = absl::StrSplit(name.substr(0, name.rfind('/')), '/', absl::SkipEmpty());
  for (const std::string& part : parts) {
    const bool is_item = !previous.empty() && part.starts_with(previous + ".");
    absl::StrAppend(&module, module.empty() ? "" : ".",
                    part.substr(is_item ? previous.size() + 1 : 0));
    previous = part;
  }
  return module;
}

TorchOrigins FindOrigins(const onnx::ModelProto& model) {
  TorchOrigins origins{.exported = model.producer_name() == "pytorch"};
  const onnx::GraphProto& graph = model.graph();
  std::map<std::string_view, std::string> placeholders;  // "p_fc_weight" stands for "fc.weight".
  for (std::string_view line :
       absl::StrSplit(Note(graph, "pkg.torch.export.ExportedProgram.graph_signature"), '\n')) {
    if (!absl::StrContains(line, ": PARAMETER target=")) continue;
    for (const std::string& name : Literals(line)) {
      origins.parameters.insert(name);
      placeholders[absl::StripAsciiWhitespace(line.substr(0, line.find(':')))] = name;
    }
  }
  for (const onnx::ValueInfoProto& info : graph.value_info()) {
    if (origins.parameters.empty()) break;
    Strings from = Literals(Note(info, "pkg.onnxscript.optimizer.folded_from"));
    if (!Note(info, "pkg.torch.export.graph_signature.InputSpec.kind").empty()) {
      from = {info.name()};
    }
    if (from.empty()) continue;
    std::erase_if(from,
                  [&](const std::string& name) { return !origins.parameters.contains(name); });
    origins.sources[info.name()] = from.empty() ? "" : from.front();
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.output().empty()) continue;
    Strings& arguments = origins.arguments[node.output(0)];
    for (std::string_view word :
         absl::StrSplit(Note(node, "pkg.torch.onnx.fx_node"), absl::ByAnyChar("%,)] "))) {
      if (placeholders.contains(word)) arguments.push_back(placeholders[word]);
    }
    if (const Strings scopes = Literals(Note(node, "pkg.torch.onnx.name_scopes"));
        scopes.size() > 1) {
      origins.modules[node.output(0)] = scopes[scopes.size() - 2];
    } else if (node.name().starts_with('/')) {
      origins.modules[node.output(0)] = ModuleInName(node.name());
    }
  }
  return origins;
}

// Only these are written anew. No other is ever trained, so it stays as the model had it.
bool IsPlainTensor(const onnx::TensorProto& tensor) {
  const std::optional<DType> dtype = DTypeFromNumber(tensor.data_type());
  return dtype && IsPlain(*dtype);
}

absl::StatusOr<std::set<std::string>> FindDataFiles(const onnx::GraphProto& graph) {
  std::set<std::string> files;
  absl::Status status;
  const auto note = [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    if (!IsPlainTensor(tensor)) {
      status.Update(Unsupported("tensor \"", tensor.name(), "\" is ",
                                onnx::TensorProto::DataType_Name(tensor.data_type()),
                                ", which cannot be written as external data"));
    }
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") files.insert(entry.value());
    }
  };
  const auto note_sparse = [&](const onnx::SparseTensorProto& tensor) {
    if (tensor.values().external_data().empty() && tensor.indices().external_data().empty()) return;
    status.Update(Unsupported("tensor \"", tensor.values().name(),
                              "\" is sparse, and cannot be written as external data"));
  };
  std::ranges::for_each(graph.initializer(), note);
  std::ranges::for_each(graph.sparse_initializer(), note_sparse);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      note(attribute.t());
      note_sparse(attribute.sparse_tensor());
    }
  }
  RETURN_IF_ERROR(status);
  return files;
}

void Declare(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
}

void UpdateNode(const Op& op, onnx::NodeProto& node) {
  if (IsDefaultDomain(node.domain())) node.set_op_type(op.type);
  node.mutable_input()->Assign(op.inputs.begin(), op.inputs.end());
  node.mutable_output()->Assign(op.outputs.begin(), op.outputs.end());
  google::protobuf::erase_if(*node.mutable_attribute(), [&](const onnx::AttributeProto& attribute) {
    return op.attrs.Find(attribute.name()) == nullptr && !attribute.has_tp();
  });
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.t().data_location() != onnx::TensorProto::EXTERNAL) continue;
    const Tensor& value = op.attrs.TensorValue(attribute.name());
    attribute.clear_t();
    Declare(value, *attribute.mutable_t());
    attribute.mutable_t()->set_raw_data(BytesOf(value));
  }
}

// Ops that the model did not have take no attributes but these.
void AddIntegerAttributes(const Op& op, onnx::NodeProto& node) {
  for (const auto& [name, value] : op.attrs.all()) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* list = std::get_if<Ints>(&value)) {
      attribute.set_type(onnx::AttributeProto::INTS);
      attribute.mutable_ints()->Assign(list->begin(), list->end());
    } else {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(std::get<int64_t>(value));
    }
  }
}

void UpdateNodes(const Block& block, onnx::GraphProto& graph) {
  std::map<std::string, onnx::NodeProto> old;  // By first output.
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (!node.output().empty()) old[node.output(0)].Swap(&node);
  }
  graph.clear_node();
  for (const Op& op : block.ops) {
    // The importer adds that op for what ONNX leaves unsaid.
    if (op.outputs.empty() || op.type == "plait.SparseToDense") continue;
    onnx::NodeProto& node = *graph.add_node();
    if (const auto found = old.find(op.outputs.front()); found != old.end()) {
      node.Swap(&found->second);
    } else {
      AddIntegerAttributes(op, node);
      google::protobuf::erase_if(*graph.mutable_input(), [&](const onnx::ValueInfoProto& input) {
        return input.name() == op.outputs.front();
      });
    }
    UpdateNode(op, node);
  }
}

// Before version 4 of the format, every initializer had to be an input too.
void ListInitializersAsInputs(onnx::GraphProto& graph) {
  std::set<std::string> listed;
  for (const onnx::ValueInfoProto& input : graph.input()) listed.insert(input.name());
  for (const onnx::TensorProto& proto : graph.initializer()) {
    if (listed.contains(proto.name())) continue;
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(proto.name());
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(proto.data_type());
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (int64_t size : proto.dims()) shape.add_dim()->set_dim_value(size);
  }
}

}  // namespace

std::string TorchOrigins::KeyOf(const Op& op) {
  return op.outputs.front().substr(0, op.outputs.front().rfind(kCutMark));
}

absl::StatusOr<OnnxOutline> OnnxOutline::Read(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Bytes file, MapFile(path), Within(path.string(), _));
  const auto keep = [](onnx::TensorProto& proto, std::string_view raw) { proto.set_raw_data(raw); };
  ASSIGN_OR_RETURN(onnx::ModelProto model, ParseOnnxModel(file.view, keep),
                   Within(path.string(), _));
  OnnxOutline outline;
  ASSIGN_OR_RETURN(outline.data_files_, FindDataFiles(model.graph()), Within(path.string(), _));
  outline.origins_ = FindOrigins(model);
  google::protobuf::erase_if(*model.mutable_graph()->mutable_initializer(), IsPlainTensor);
  outline.encoded_ = model.SerializeAsString();
  return outline;
}

absl::StatusOr<std::vector<StagedFile>> OnnxOutline::Stage(
    const Program& program, const std::filesystem::path& path) const {
  onnx::ModelProto model;
  if (!model.ParseFromString(encoded_)) return absl::InternalError("the outline is damaged");
  onnx::GraphProto& graph = *model.mutable_graph();
  UpdateNodes(program.blocks.front(), graph);

  int64_t total = std::ssize(encoded_);
  for (const NamedTensor& constant : program.constants) total += constant.value.bytes();
  const bool external = !data_files_.empty() || total > kLargestInlineTotal;
  const std::string location = DataPath(path.filename());
  std::vector<std::string_view> pieces;
  int64_t offset = 0;
  for (const auto& [name, value] : program.constants) {
    const auto is_this = [&](const auto& sparse) { return sparse.values().name() == name; };
    if (!IsPlain(value.dtype()) || std::ranges::any_of(graph.sparse_initializer(), is_this))
      continue;
    onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(name);
    Declare(value, proto);
    if (!external || value.bytes() <= kLargestInlineTensor) {
      proto.set_raw_data(BytesOf(value));
      continue;
    }
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, text] : {std::pair{"location", location},
                                    {"offset", absl::StrCat(offset)},
                                    {"length", absl::StrCat(value.bytes())}}) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(text);
    }
    const int64_t padding = -value.bytes() & (std::ssize(kExternalPadding) - 1);
    pieces.push_back(BytesOf(value));
    pieces.emplace_back(kExternalPadding, padding);
    offset += value.bytes() + padding;
  }
  if (model.ir_version() < 4) ListInitializersAsInputs(graph);

  std::vector<StagedFile> files;
  if (!pieces.empty()) {
    ASSIGN_OR_RETURN(StagedFile data, StagedFile::Write(path.parent_path() / location, pieces));
    files.push_back(std::move(data));
  }
  ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(path, {model.SerializeAsString()}));
  files.push_back(std::move(file));
  return files;
}

}  // namespace plait
