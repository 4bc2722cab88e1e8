// Files of named tensors in the safetensors format.

#ifndef PLAIT_FORMATS_SAFETENSORS_H_
#define PLAIT_FORMATS_SAFETENSORS_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/mapped_file.h"
#include "formats/program.h"
#include "formats/staged_file.h"

namespace plait {

// The tensors, sorted by name, sharing the read-only bytes wherever those are aligned. They must
// cover the file's data exactly, with no gap or overlap. Metadata is ignored.
absl::StatusOr<std::vector<NamedTensor>> ParseSafetensors(const Bytes& file);

// Lays the tensors out so that each is aligned. Their names must be distinct, and valid UTF-8.
absl::StatusOr<StagedFile> StageSafetensors(absl::Span<const NamedTensor> tensors,
                                            const std::filesystem::path& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_SAFETENSORS_H_
