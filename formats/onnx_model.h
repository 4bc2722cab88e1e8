// Parses ONNX models, into the one form that the rest of this folder knows.

#ifndef PLAIT_FORMATS_ONNX_MODEL_H_
#define PLAIT_FORMATS_ONNX_MODEL_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace plait {

using OnnxNodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Receives the raw data of one of the main graph's initializers, which has not been copied into it.
using TakeRawData = absl::FunctionRef<void(onnx::TensorProto&, std::string_view)>;

// The model has a graph, and is flat, as formats/onnx_flatten.h describes. One from a newer version
// of the format is refused only if it has a field that this one lacks.
absl::StatusOr<onnx::ModelProto> ParseOnnxModel(std::string_view contents, TakeRawData take);

inline bool IsDefaultDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

// The import of ONNX's own ops by a model or a function, or null.
const onnx::OperatorSetIdProto* FindDefaultOpset(const auto& importer) {
  for (const onnx::OperatorSetIdProto& opset : importer.opset_import()) {
    if (IsDefaultDomain(opset.domain())) return &opset;
  }
  return nullptr;
}

// Visits `nodes` and those of their subgraphs, each with the number of subgraphs that it is in.
void ForEachNode(const OnnxNodes& nodes,
                 absl::FunctionRef<void(const onnx::NodeProto&, int depth)> visit, int depth = 0);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_MODEL_H_
