// A sparse tensor as a folder of .npy files: those that are in the archive that
// `scipy.sparse.save_npz` writes, for CSR, CSC or COO.

#ifndef PLAIT_TOOLS_SPARSE_FOLDER_H_
#define PLAIT_TOOLS_SPARSE_FOLDER_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/program.h"

namespace plait {

// `dtype` is the one expected, as for `ReadNpy`. The indices are left for a run to check.
absl::StatusOr<Tensor> ReadSparseFolder(const std::filesystem::path& folder, DType dtype);

// The name and the contents of each file.
absl::StatusOr<std::vector<NamedTensor>> SparseFiles(const Tensor& value);

}  // namespace plait

#endif  // PLAIT_TOOLS_SPARSE_FOLDER_H_
