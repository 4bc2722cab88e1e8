#include "formats/onnx_model.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "device/error.h"
#include "formats/mapped_file.h"
#include "formats/nesting.h"
#include "formats/onnx_flatten.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"

namespace plait {
namespace {

// A subgraph lies three messages below its parent. The rest is for the types in the innermost.
constexpr int kDeepestMessage = 3 * kDeepestNesting + 32;

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

bool Merge(std::string_view bytes, google::protobuf::Message& message) {
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kDeepestMessage);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// As `Merge`, but each value of `field`, which holds bytes or a message, goes to `take`.
bool MergeExcept(std::string_view bytes, google::protobuf::Message& message, int field,
                 absl::FunctionRef<bool(std::string_view)> take) {
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
  const uint32_t wanted = WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  int merged = 0;
  for (int start = 0; start < std::ssize(bytes); start = stream.CurrentPosition()) {
    if (const uint32_t tag = stream.ReadTag(); tag != wanted) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return false;
    if (!Merge(bytes.substr(merged, start - merged), message)) return false;
    merged = stream.CurrentPosition();
    if (!take(bytes.substr(merged - size, size))) return false;
  }
  return Merge(bytes.substr(merged), message);
}

bool MergeModel(std::string_view contents, onnx::ModelProto& model, TakeRawData take) {
  const auto add_initializer = [&](std::string_view bytes) {
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    return MergeExcept(bytes, tensor, onnx::TensorProto::kRawDataFieldNumber,
                       [&](std::string_view raw) {
                         take(tensor, raw);
                         return true;
                       });
  };
  return MergeExcept(
      contents, model, onnx::ModelProto::kGraphFieldNumber, [&](std::string_view graph) {
        return MergeExcept(graph, *model.mutable_graph(), onnx::GraphProto::kInitializerFieldNumber,
                           add_initializer);
      });
}

void FindUnknownFields(const google::protobuf::Message& message, std::set<std::string>& found) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const google::protobuf::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    found.insert(absl::StrCat("field ", unknown.field(i).number(), " of ", message.GetTypeName()));
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      FindUnknownFields(reflection.GetMessage(message, field), found);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      FindUnknownFields(reflection.GetRepeatedMessage(message, field, i), found);
    }
  }
}

absl::Status CheckIrVersion(const onnx::ModelProto& model) {
  std::set<std::string> unknown;
  if (model.ir_version() > onnx::IR_VERSION) FindUnknownFields(model, unknown);
  if (unknown.empty()) return absl::OkStatus();
  return Unsupported("the model has IR version ", model.ir_version(), ", and uses what version ",
                     int{onnx::IR_VERSION}, " lacks: ", absl::StrJoin(unknown, ", "));
}

}  // namespace

absl::StatusOr<onnx::ModelProto> ParseOnnxModel(std::string_view contents, TakeRawData take) {
  onnx::ModelProto model;
  const bool parsed = MergeModel(contents, model, take);

  // If the parser gave up for depth, what it has read shows that.
  int deepest = 0;
  ForEachNode(model.graph().node(),
              [&](const onnx::NodeProto&, int depth) { deepest = std::max(deepest, depth); });
  if (deepest > kDeepestNesting) return NestedTooDeeply("subgraphs");
  if (!parsed || !model.has_graph()) return NotInFormat("an ONNX model", contents);
  RETURN_IF_ERROR(CheckIrVersion(model));
  RETURN_IF_ERROR(FlattenOnnxModel(model));
  return model;
}

void ForEachNode(const OnnxNodes& nodes,
                 absl::FunctionRef<void(const onnx::NodeProto&, int depth)> visit, int depth) {
  for (const onnx::NodeProto& node : nodes) {
    visit(node, depth);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) ForEachNode(attribute.g().node(), visit, depth + 1);
    }
  }
}

}  // namespace plait
