#include "formats/onnx.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "formats/dependency_order.h"
#include "formats/onnx_flatten.h"
#include "formats/onnx_model.h"
#include "formats/onnx_sequences.h"
#include "formats/onnx_tensor.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// For a model that uses no op of the default domain, where any would do.
constexpr int kArbitraryOpset = 21;

// The attributes of ONNX's own ops that are graphs.
constexpr std::string_view kGraphAttributes[] = {"body", "else_branch", "then_branch"};

std::string QualifiedName(const std::string& domain, const std::string& name) {
  return IsDefaultDomain(domain) ? name : absl::StrCat(domain, ".", name);
}

// The opset of the function that `node` came from, unless that is the model's.
std::optional<int64_t> OwnOpset(const onnx::NodeProto& node) {
  for (const onnx::StringStringEntryProto& entry : node.metadata_props()) {
    int64_t opset = 0;
    if (entry.key() == kOpsetNote && absl::SimpleAtoi(entry.value(), &opset)) return opset;
  }
  return std::nullopt;
}

absl::StatusOr<int> DefaultOpset(const onnx::ModelProto& model) {
  if (const onnx::OperatorSetIdProto* opset = FindDefaultOpset(model)) {
    if (opset->version() < 1 || opset->version() > std::numeric_limits<int>::max()) {
      return Invalid("there is no opset ", opset->version());
    }
    return static_cast<int>(opset->version());
  }
  const auto needs_it = [](const onnx::NodeProto& node) {
    return IsDefaultDomain(node.domain()) && !OwnOpset(node);
  };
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

// From the type of a tensor, or of a sparse one.
absl::StatusOr<Input> WithType(Input input, const auto& type) {
  ASSIGN_OR_RETURN(input.dtype, DTypeFromOnnx(type.elem_type()));
  if (!type.has_shape()) return input;
  Shape& shape = input.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& axis : type.shape().dim()) {
    // Some exporters write -1 for a dynamic axis. Its name is dropped, being often wrong.
    shape.push_back(axis.has_dim_value() ? std::max(axis.dim_value(), kAnySize) : kAnySize);
  }
  return input;
}

absl::StatusOr<Input> ImportInput(const onnx::ValueInfoProto& info) {
  Input input{.name = info.name()};
  const onnx::TypeProto* kind = &info.type();
  input.optional = kind->has_optional_type();
  if (input.optional) kind = &kind->optional_type().elem_type();
  input.sequence = kind->has_sequence_type();
  if (input.sequence) kind = &kind->sequence_type().elem_type();

  if (kind->value_case() == onnx::TypeProto::VALUE_NOT_SET) return Invalid("it has no type");
  input.sparse = kind->has_sparse_tensor_type() && !input.sequence;
  if (input.sparse) return WithType(std::move(input), kind->sparse_tensor_type());
  if (!kind->has_tensor_type()) {
    const std::string_view name =
        onnx::TypeProto::descriptor()->FindFieldByNumber(kind->value_case())->name();
    return Unsupported(absl::StripSuffix(name, "_type"), " values are not supported",
                       kind == &info.type() ? "" : " within a sequence or an optional");
  }
  return WithType(std::move(input), kind->tensor_type());
}

// To ONNX a sparse constant is only a way to store a tensor. So a result that may have stayed
// sparse is made dense, unless the model declares it sparse.
absl::Status MakeResultsDense(const onnx::GraphProto& graph, Program& program) {
  Block& block = program.blocks.front();
  std::unordered_set<std::string> dense;
  for (const onnx::ValueInfoProto& info : graph.output()) {
    if (!info.type().has_sparse_tensor_type()) dense.insert(info.name());
  }
  std::unordered_set<std::string> sparse;
  int64_t room = kMostImplicitDenseBytes;
  for (auto& [name, value] : program.constants) {
    if (!IsSparse(value)) continue;
    sparse.insert(name);
    if (dense.erase(name) == 0) continue;
    const SparseTensor parts = AsSparse(value);
    RETURN_IF_ERROR(Within(absl::StrCat("output \"", name, "\""),
                           CheckImplicitDense(parts.values.dtype(), parts.shape)));
    if ((room -= NumElements(parts.shape) * SizeOf(parts.values.dtype())) < 0) {
      return Unsupported("output \"", name, "\": the sparse initializers that are outputs take ",
                         "over 1 GiB together as dense tensors: declare them sparse");
    }
    ASSIGN_OR_RETURN(value, DenseFromSparse(parts));
  }
  for (const Input& input : block.inputs) {
    if (input.sparse) sparse.insert(input.name);
  }
  for (const Op& op : block.ops) {
    // No op of several inputs gives a sparse result.
    if (op.attrs.Find("sparse_value") || (op.inputs.size() == 1 && sparse.contains(op.inputs[0])))
      sparse.insert(op.outputs.begin(), op.outputs.end());
  }
  for (const std::string& name : block.outputs) {
    if (!sparse.contains(name) || dense.erase(name) == 0) continue;
    block.ops.push_back({.type = "plait.SparseToDense",
                         .inputs = {name},
                         .outputs = {name},
                         .attrs = {{"implicit", 1}}});
  }
  return absl::OkStatus();
}

Attribute Unimported(std::string_view what) {
  return {absl::StrCat(kUnimportedPrefix, what), int64_t{0}};
}

class Importer {
 public:
  explicit Importer(OnnxTensorReader& tensors) : tensors_(tensors) {}

  absl::StatusOr<Program> Import(onnx::ModelProto& model) {
    ASSIGN_OR_RETURN(program_.opset, DefaultOpset(model));
    onnx::GraphProto& graph = *model.mutable_graph();

    std::unordered_set<std::string> initialized;
    const auto initialize = [&](const std::string& name, auto& proto) {
      initialized.insert(name);
      absl::StatusOr<Tensor> value = tensors_.Read(proto);
      if (value.ok()) program_.constants.push_back({name, *value});
      return Defer("initializer", name, value.status());
    };
    for (onnx::TensorProto& proto : *graph.mutable_initializer())
      RETURN_IF_ERROR(initialize(proto.name(), proto));
    for (onnx::SparseTensorProto& proto : *graph.mutable_sparse_initializer())
      RETURN_IF_ERROR(initialize(std::string(proto.values().name()), proto));
    std::vector<Input> inputs;
    for (const onnx::ValueInfoProto& info : graph.input()) {
      if (initialized.contains(info.name())) continue;
      absl::StatusOr<Input> input = ImportInput(info);
      RETURN_IF_ERROR(Defer("input", info.name(), input.status()));
      if (input.ok()) inputs.push_back(*std::move(input));
    }
    if (!unsupported_.empty()) return Unsupported(absl::StrJoin(unsupported_, "\n  "));

    RETURN_IF_ERROR(ImportBlock(graph, std::move(inputs), nullptr).status());
    SliceSplitSequences(program_);
    RETURN_IF_ERROR(MakeResultsDense(graph, program_));
    return std::move(program_);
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

  // Returns the block's index. For a subgraph, adds to `reads` all that is read within it.
  absl::StatusOr<int64_t> ImportBlock(onnx::GraphProto& graph, std::vector<Input> inputs,
                                      Strings* reads) {
    const int64_t index = std::ssize(program_.blocks);
    program_.blocks.emplace_back();
    Block block{.inputs = std::move(inputs)};
    block.ops.reserve(graph.node_size());
    std::vector<Strings> nested_reads(graph.node_size());
    for (int i = 0; i < graph.node_size(); ++i) {
      ASSIGN_OR_RETURN(Op op, ImportNode(*graph.mutable_node(i), i, nested_reads[i]));
      block.ops.push_back(std::move(op));
    }
    for (const onnx::ValueInfoProto& info : graph.output()) block.outputs.push_back(info.name());
    // The specification demands this order, but converters that insert casts often break it.
    RETURN_IF_ERROR(SortByDependencies(block.ops, nested_reads));
    if (reads != nullptr) {
      const auto add = [&](const Strings& names) {
        reads->insert(reads->end(), names.begin(), names.end());
      };
      std::ranges::for_each(block.ops, add, &Op::inputs);
      std::ranges::for_each(nested_reads, add);
      add(block.outputs);
    }
    program_.blocks[index] = std::move(block);
    return index;
  }

  absl::StatusOr<AttrValue> ImportSubgraph(onnx::GraphProto& graph, Strings& reads) {
    std::vector<Input> inputs;
    for (const onnx::ValueInfoProto& info : graph.input()) inputs.push_back({.name = info.name()});
    return ImportBlock(graph, std::move(inputs), &reads);
  }

  // A Loop passes its counter as a scalar, but the body may have declared a vector of one.
  static void ShapeCounterAsDeclared(const onnx::GraphProto& body, Block& block) {
    if (body.input().empty() || body.input(0).type().tensor_type().shape().dim_size() != 1) return;
    const std::string& counter = body.input(0).name();
    block.ops.insert(block.ops.begin(),
                     {.type = "Unsqueeze",
                      .inputs = {counter},
                      .outputs = {counter},
                      .attrs = {{"axes", Ints{0}}, {std::string(kOpsetNote), 11}}});
  }

  absl::StatusOr<AttrValue> ImportValue(onnx::AttributeProto& proto) {
    if (!proto.ref_attr_name().empty()) {
      return Invalid("it refers to \"", proto.ref_attr_name(), "\" outside any function");
    }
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
      case onnx::AttributeProto::SPARSE_TENSOR:
        return tensors_.Read(*proto.mutable_sparse_tensor());
      default:
        return Unsupported("attributes of type ",
                           onnx::AttributeProto::AttributeType_Name(proto.type()),
                           " are not supported");
    }
  }

  absl::StatusOr<Op> ImportNode(onnx::NodeProto& node, int index, Strings& nested_reads) {
    Op op{.type = QualifiedName(node.domain(), node.op_type()),
          .name = node.name(),
          .inputs = Strings(node.input().begin(), node.input().end()),
          .outputs = Strings(node.output().begin(), node.output().end()),
          .location = SourceLocation(node)};
    std::vector<Attribute> attributes;
    if (const std::optional<int64_t> opset = OwnOpset(node)) {
      attributes.push_back({std::string(kOpsetNote), *opset});
    }
    for (onnx::AttributeProto& proto : *node.mutable_attribute()) {
      // An absent optional has no type in a program.
      if (op.type == "Optional" && proto.type() == onnx::AttributeProto::TYPE_PROTO) continue;
      const bool is_block = proto.has_g() && IsDefaultDomain(node.domain()) &&
                            std::ranges::count(kGraphAttributes, proto.name()) > 0;
      absl::StatusOr<AttrValue> value =
          is_block ? ImportSubgraph(*proto.mutable_g(), nested_reads) : ImportValue(proto);
      if (value.ok()) {
        if (is_block && op.type == "Loop")
          ShapeCounterAsDeclared(proto.g(), program_.blocks[std::get<int64_t>(*value)]);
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

  Program program_;
  OnnxTensorReader& tensors_;
  std::vector<std::string> unsupported_;
};

}  // namespace

absl::StatusOr<Program> ImportOnnx(const Bytes& contents, const std::filesystem::path& folder) {
  OnnxTensorReader tensors(folder);
  const auto note = [&](const onnx::TensorProto& proto, std::string_view raw) {
    tensors.SetRawData(proto, contents.Sub(raw.data() - contents.view.data(), raw.size()));
  };
  ASSIGN_OR_RETURN(onnx::ModelProto model, ParseOnnxModel(contents.view, note));
  // Finding the initializers has brought in the pages around each.
  contents.Evict();
  return Importer(tensors).Import(model);
}

}  // namespace plait
