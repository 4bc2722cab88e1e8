// NumPy's .npy files. bfloat16, which NumPy lacks, is "V2", as it is when ml_dtypes saves it.

#ifndef PLAIT_FORMATS_NPY_H_
#define PLAIT_FORMATS_NPY_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "formats/staged_file.h"
#include "tensor/tensor.h"

namespace plait {

// Reads versions 1 to 3, in either byte order and either axis order, into a dense tensor that may
// share the read-only bytes.
absl::StatusOr<Tensor> ParseNpy(const Bytes& file);
// The same from a file, whose path begins any error.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);

// Writes a host tensor of any strides.
absl::StatusOr<StagedFile> StageNpy(const Tensor& tensor, const std::filesystem::path& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_NPY_H_
