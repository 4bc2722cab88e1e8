// Folders that hold one .npy file for each of some named tensors. A sequence is a folder of
// "0.npy", "1.npy" and so on, a sparse tensor is a folder as tools/sparse_folder.h has it, and an
// absent optional is nothing.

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

// The folder that stands in place of one of those files for a sequence or a sparse tensor. No
// name's file has that path.
std::filesystem::path SequencePath(std::filesystem::path file);

// The files of the items in a sequence's folder: as many as there are .npy files in it.
absl::StatusOr<std::vector<std::filesystem::path>> ItemPaths(const std::filesystem::path& folder);

// Creates `folder` if need be. No file is replaced until all have been written. Then the files that
// would be read as further items of a sequence, or as an absent value, are removed.
absl::Status WriteTensors(const std::filesystem::path& folder, absl::Span<const std::string> names,
                          absl::Span<const Tensor> tensors);

}  // namespace plait

#endif  // PLAIT_TOOLS_TENSOR_FOLDER_H_
