// Folders that hold one .npy file for each of some named tensors.

#ifndef PLAIT_TOOLS_TENSOR_FOLDER_H_
#define PLAIT_TOOLS_TENSOR_FOLDER_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensor/tensor.h"

namespace plait {

// The file for each name: "NAME.npy" wherever that is harmless. Each lies directly in `folder`,
// depends on its own name alone, and differs from that of any other name.
absl::StatusOr<std::vector<std::filesystem::path>> TensorPaths(const std::filesystem::path& folder,
                                                               absl::Span<const std::string> names);

// Creates `folder` if need be. No file is replaced until all have been written.
absl::Status WriteTensors(const std::filesystem::path& folder, absl::Span<const std::string> names,
                          absl::Span<const Tensor> tensors);

}  // namespace plait

#endif  // PLAIT_TOOLS_TENSOR_FOLDER_H_
