// NumPy's .npy files. Of the types that NumPy lacks, bfloat16 is "V2" and the narrow ones are "V1",
// as they are when ml_dtypes saves them.

#ifndef PLAIT_FORMATS_NPY_H_
#define PLAIT_FORMATS_NPY_H_

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "formats/staged_file.h"
#include "tensor/tensor.h"

namespace plait {

// Reads versions 1 to 3, in either byte order and either axis order, into a dense tensor that may
// share the read-only bytes. A file cannot say which narrow type it holds, so that is `expected`.
absl::StatusOr<Tensor> ParseNpy(const Bytes& file, std::optional<DType> expected = std::nullopt);
// The same from a file, whose path begins any error.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path,
                               std::optional<DType> expected = std::nullopt);

// Writes a host tensor of any strides. Strings must be UTF-8, and not end in NUL.
absl::StatusOr<StagedFile> StageNpy(const Tensor& tensor, const std::filesystem::path& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_NPY_H_
