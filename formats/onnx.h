// Imports ONNX models. Each op is carried through, for a session to accept or refuse. Subgraphs
// become nested blocks, and the model's own functions are inlined.

#ifndef PLAIT_FORMATS_ONNX_H_
#define PLAIT_FORMATS_ONNX_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "formats/program.h"

namespace plait {

// `contents` are under 2 GiB, and are not needed afterwards. External data is mapped from `folder`.
absl::StatusOr<Program> ImportOnnx(const Bytes& contents, const std::filesystem::path& folder);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_H_
