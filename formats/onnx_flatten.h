// Resolves the scopes of an ONNX model: those of its subgraphs, and those of its functions.

#ifndef PLAIT_FORMATS_ONNX_FLATTEN_H_
#define PLAIT_FORMATS_ONNX_FLATTEN_H_

#include <string_view>

#include "absl/status/status.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace plait {

// The key of a node's metadata that gives the opset of the function that it came from, where that
// is not the model's. It is imported as the attribute of that name, which ops/upgrade.h defines.
inline constexpr std::string_view kOpsetNote = "plait.opset";

// Rewrites `model` so that it has no functions, only its main graph has initializers, and no two
// graphs define one name. The main graph keeps its names. What comes from a function is named
// "CALL/NAME", after the calling node, and a name that is taken gets "~" and a number.
absl::Status FlattenOnnxModel(onnx::ModelProto& model);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_FLATTEN_H_
