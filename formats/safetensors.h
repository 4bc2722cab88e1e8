// Files of named tensors in the safetensors format.

#ifndef PLAIT_FORMATS_SAFETENSORS_H_
#define PLAIT_FORMATS_SAFETENSORS_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/mapped_file.h"
#include "formats/program.h"
#include "formats/staged_file.h"

namespace plait {

using SafetensorsMetadata = std::map<std::string, std::string>;

// The format has no name for strings, complex128 or the 2- and 4-bit integers, and float4 must fill
// whole bytes.
bool SafetensorsHolds(const TensorType& type);

// The tensors, sorted by name, sharing the read-only bytes wherever those are aligned. They must
// cover the file's data exactly, with no gap or overlap. Metadata that is not text is ignored. The
// rest is given even if a tensor is refused.
absl::StatusOr<std::vector<NamedTensor>> ParseSafetensors(const Bytes& file,
                                                          SafetensorsMetadata* metadata = nullptr);

// Lays the tensors out so that each is aligned. Their names must be distinct, and valid UTF-8.
absl::StatusOr<StagedFile> StageSafetensors(absl::Span<const NamedTensor> tensors,
                                            const std::filesystem::path& path);

// Likewise, with metadata in UTF-8, and replaces `path` as `ReplaceFile` does.
absl::Status SaveSafetensors(absl::Span<const NamedTensor> tensors,
                             const SafetensorsMetadata& metadata,
                             const std::filesystem::path& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_SAFETENSORS_H_
