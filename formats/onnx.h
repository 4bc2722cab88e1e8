// Imports ONNX models. It knows no ops: each is carried through for a session to accept or refuse.

#ifndef PLAIT_FORMATS_ONNX_H_
#define PLAIT_FORMATS_ONNX_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/program.h"

namespace plait {

// What a `Program` cannot say about an op, such as a subgraph, becomes an attribute whose name is
// this and then a description. No op accepts one, so a session lists the op among those that it
// does not support, and a program that holds one cannot be saved.
inline constexpr std::string_view kUnimportedPrefix = "<not imported> ";

// `contents` are under 2 GiB, and are not needed afterwards. External data is mapped from `folder`.
absl::StatusOr<Program> ImportOnnx(std::string_view contents, const std::filesystem::path& folder);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_H_
