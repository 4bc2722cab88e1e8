#include "formats/onnx_functions.h"

#include <vector>

#include "device/error.h"
#include "formats/nesting.h"

namespace plait {

double Footprint(const google::protobuf::Message& message, const OnnxNodes& nodes) {
  // What takes a byte or two in a file takes much more once it is parsed, and then imported.
  constexpr double kBytesPerNode = 320, kBytesPerString = 64, kBytesPerInt = 16;
  double bytes = static_cast<double>(message.ByteSizeLong());
  ForEachNode(nodes, [&](const onnx::NodeProto& node, int) {
    bytes += kBytesPerNode + kBytesPerString * (node.input_size() + node.output_size());
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      bytes +=
          kBytesPerString * (1 + attribute.strings_size()) + kBytesPerInt * attribute.ints_size();
    }
  });
  return bytes;
}

absl::StatusOr<OnnxFunctions> OnnxFunctions::Of(const onnx::ModelProto& model) {
  OnnxFunctions all;
  for (const onnx::FunctionProto& function : model.functions()) {
    const Key key = KeyOf(function.domain(), function.name(), function.overload());
    const auto [first, added] = all.functions_.emplace(key, &function);
    if (!added && first->second->SerializeAsString() != function.SerializeAsString()) {
      return Invalid("function \"", function.name(), "\" has two definitions");
    }
  }
  return all;
}

const onnx::FunctionProto* OnnxFunctions::Find(const onnx::NodeProto& node) const {
  const auto found = functions_.find(KeyOf(node.domain(), node.op_type(), node.overload()));
  return found == functions_.end() ? nullptr : found->second;
}

absl::StatusOr<double> OnnxFunctions::InlinedFootprint(const onnx::FunctionProto& function,
                                                       int depth) {
  const auto [entry, added] = footprints_.try_emplace(&function);
  if (entry->second) return *entry->second;
  if (!added) return Invalid("function \"", function.name(), "\" is recursive");
  if (depth >= kDeepestNesting) return NestedTooDeeply("calls of functions");

  std::vector<const onnx::FunctionProto*> callees;
  ForEachNode(function.node(), [&](const onnx::NodeProto& node, int) {
    if (const onnx::FunctionProto* callee = Find(node)) callees.push_back(callee);
  });
  double total = Footprint(function, function.node());
  for (const onnx::FunctionProto* callee : callees) {
    ASSIGN_OR_RETURN(const double bytes, InlinedFootprint(*callee, depth + 1));
    total += bytes;
  }
  entry->second = total;
  return total;
}

}  // namespace plait
