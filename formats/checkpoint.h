// Checkpoints: safetensors files whose metadata holds a format version and checksums.

#ifndef PLAIT_FORMATS_CHECKPOINT_H_
#define PLAIT_FORMATS_CHECKPOINT_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/safetensors.h"

namespace plait {

struct Checkpoint {
  std::vector<NamedTensor> tensors;
  SafetensorsMetadata metadata;  // The user's own. No key begins with "plait.checkpoint.".
};

// Replaces `path` as `ReplaceFile` does.
absl::Status SaveCheckpoint(Checkpoint checkpoint, const std::filesystem::path& path);

// Checks every name, type, element and piece of metadata against the checksums. The tensors are
// sorted by name, and share a copy of the file, so nothing can change what was checked. Errors name
// the file. Any damage is DataLoss.
absl::StatusOr<Checkpoint> LoadCheckpoint(const std::filesystem::path& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_CHECKPOINT_H_
