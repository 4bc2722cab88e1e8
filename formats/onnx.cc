#include "formats/onnx.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "formats/dependency_order.h"
#include "formats/onnx_sequences.h"
#include "formats/onnx_tensor.h"
#include "onnx/onnx_pb.h"

namespace plait {
namespace {

// For a model that uses no op of the default domain, where any would do.
constexpr int kArbitraryOpset = 21;

bool IsDefaultDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string QualifiedName(const std::string& domain, const std::string& name) {
  return IsDefaultDomain(domain) ? name : absl::StrCat(domain, ".", name);
}

absl::StatusOr<int> DefaultOpset(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (!IsDefaultDomain(opset.domain())) continue;
    if (opset.version() < 1 || opset.version() > std::numeric_limits<int>::max()) {
      return Invalid("there is no opset ", opset.version());
    }
    return static_cast<int>(opset.version());
  }
  const auto needs_it = [](const onnx::NodeProto& node) { return IsDefaultDomain(node.domain()); };
  if (model.opset_import().empty() || std::ranges::any_of(model.graph().node(), needs_it)) {
    return Invalid("the model states no opset for ONNX's own ops: the file may be truncated");
  }
  return kArbitraryOpset;
}

// "FILE:LINE" of the last frame of PyTorch's stack trace, preferring one outside PyTorch itself.
std::string SourceLocation(const onnx::NodeProto& node) {
  std::string location;
  for (const onnx::StringStringEntryProto& entry : node.metadata_props()) {
    if (entry.key() != "pkg.torch.onnx.stack_trace") continue;
    for (std::string_view line : absl::StrSplit(entry.value(), '\n')) {
      line = absl::StripLeadingAsciiWhitespace(line);
      if (!absl::ConsumePrefix(&line, "File \"")) continue;
      const auto [file, rest] =
          std::pair<std::string_view, std::string_view>(absl::StrSplit(line, "\", line "));
      if (rest.empty() || (!location.empty() && absl::StrContains(file, "-packages/torch/")))
        continue;
      location = absl::StrCat(file, ":", rest.substr(0, rest.find(',')));
    }
  }
  return location;
}

absl::StatusOr<Input> ImportInput(const onnx::ValueInfoProto& info) {
  if (info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) return Invalid("it has no type");
  if (!info.type().has_tensor_type()) {
    const std::string_view kind =
        onnx::TypeProto::descriptor()->FindFieldByNumber(info.type().value_case())->name();
    return Unsupported(absl::StripSuffix(kind, "_type"), " values are not supported");
  }
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  Input input{.name = info.name()};
  ASSIGN_OR_RETURN(input.dtype, DTypeFromOnnx(type.elem_type()));
  if (!type.has_shape()) return input;
  Shape& shape = input.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& axis : type.shape().dim()) {
    // Some exporters write -1 for a dynamic axis. Its name is dropped, being often wrong.
    shape.push_back(axis.has_dim_value() ? std::max(axis.dim_value(), kAnySize) : kAnySize);
  }
  return input;
}

Attribute Unimported(std::string_view what) {
  return {absl::StrCat(kUnimportedPrefix, what), int64_t{0}};
}

class Importer {
 public:
  Importer(onnx::ModelProto& model, const std::filesystem::path& folder)
      : model_(model), tensors_(folder) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_.insert(QualifiedName(function.domain(), function.name()));
    }
  }

  absl::StatusOr<Program> Import() {
    Program program;
    ASSIGN_OR_RETURN(program.opset, DefaultOpset(model_));
    Block& block = program.blocks.emplace_back();
    onnx::GraphProto& graph = *model_.mutable_graph();

    absl::flat_hash_set<std::string> initialized;
    for (onnx::TensorProto& proto : *graph.mutable_initializer()) {
      initialized.insert(proto.name());
      absl::StatusOr<Tensor> value = tensors_.Read(proto);
      RETURN_IF_ERROR(Defer("initializer", proto.name(), value.status()));
      if (value.ok()) program.constants.push_back({proto.name(), *std::move(value)});
    }
    for (const onnx::SparseTensorProto& proto : graph.sparse_initializer()) {
      RETURN_IF_ERROR(Defer("initializer", proto.values().name(),
                            Unsupported("sparse tensors are not supported")));
    }
    for (const onnx::ValueInfoProto& info : graph.input()) {
      if (initialized.contains(info.name())) continue;
      absl::StatusOr<Input> input = ImportInput(info);
      RETURN_IF_ERROR(Defer("input", info.name(), input.status()));
      if (input.ok()) block.inputs.push_back(*std::move(input));
    }
    if (!unsupported_.empty()) return Unsupported(absl::StrJoin(unsupported_, "\n  "));

    block.ops.reserve(graph.node_size());
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      ASSIGN_OR_RETURN(Op op, ImportNode(node, static_cast<int>(block.ops.size())));
      block.ops.push_back(std::move(op));
    }
    // The specification demands this order, but converters that insert casts often break it.
    RETURN_IF_ERROR(SortByDependencies(block.ops));
    for (const onnx::ValueInfoProto& info : graph.output()) block.outputs.push_back(info.name());
    SliceSplitSequences(program);
    return program;
  }

 private:
  // Notes what is unsupported, so that all of it is listed at once, and returns any other error.
  absl::Status Defer(std::string_view kind, std::string_view name, const absl::Status& status) {
    if (status.ok()) return status;
    absl::Status named = Within(absl::StrCat(kind, " \"", name, "\""), status);
    if (!absl::IsUnimplemented(named)) return named;
    unsupported_.emplace_back(named.message());
    return absl::OkStatus();
  }

  absl::StatusOr<AttrValue> ImportValue(onnx::AttributeProto& proto) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return proto.f();
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return Ints(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return Floats(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return Strings(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR:
        return tensors_.Read(*proto.mutable_t());
      default:
        return Unsupported("attributes of type ",
                           onnx::AttributeProto::AttributeType_Name(proto.type()),
                           " are not supported");
    }
  }

  absl::StatusOr<Op> ImportNode(onnx::NodeProto& node, int index) {
    Op op{.type = QualifiedName(node.domain(), node.op_type()),
          .name = node.name(),
          .inputs = Strings(node.input().begin(), node.input().end()),
          .outputs = Strings(node.output().begin(), node.output().end()),
          .location = SourceLocation(node)};
    std::vector<Attribute> attributes;
    if (functions_.contains(op.type)) attributes.push_back(Unimported("a model-local function"));
    for (onnx::AttributeProto& proto : *node.mutable_attribute()) {
      absl::StatusOr<AttrValue> value = ImportValue(proto);
      if (value.ok()) {
        attributes.push_back({proto.name(), *std::move(value)});
      } else if (absl::IsUnimplemented(value.status())) {
        attributes.push_back(Unimported(Within(proto.name(), value.status()).message()));
      } else {
        return Within(absl::StrCat(Describe(op, index), ": attribute \"", proto.name(), "\""),
                      value.status());
      }
    }
    const size_t count = attributes.size();
    op.attrs = Attributes(std::move(attributes));
    if (op.attrs.all().size() < count)
      return Invalid(Describe(op, index), ": an attribute is repeated");
    return op;
  }

  onnx::ModelProto& model_;
  OnnxTensorReader tensors_;
  absl::flat_hash_set<std::string> functions_;
  std::vector<std::string> unsupported_;
};

}  // namespace

absl::StatusOr<Program> ImportOnnx(std::string_view contents, const std::filesystem::path& folder) {
  onnx::ModelProto model;
  if (!model.ParseFromString(contents) || !model.has_graph()) {
    return NotInFormat("an ONNX model", contents);
  }
  return Importer(model, folder).Import();
}

}  // namespace plait
