// Writes files so that no reader ever sees half of one.

#ifndef PLAIT_FORMATS_STAGED_FILE_H_
#define PLAIT_FORMATS_STAGED_FILE_H_

#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace plait {

// A complete file under a temporary name beside its destination, removed unless it is committed.
// To write several files or none, stage them all and then commit each. Errors name the destination.
// If that is a symbolic link, the file that it leads to is replaced. Permissions are kept.
class StagedFile {
 public:
  // Writes the concatenation of `pieces`, through to the disk.
  static absl::StatusOr<StagedFile> Write(const std::filesystem::path& destination,
                                          absl::Span<const std::string_view> pieces);

  StagedFile(StagedFile&& other) noexcept
      : temporary_(std::exchange(other.temporary_, {})),
        target_(std::move(other.target_)),
        destination_(std::move(other.destination_)) {}
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  // Replaces the destination in one step, through to the disk. Mappings of the old file keep their
  // contents.
  absl::Status Commit();

 private:
  friend absl::Status ReplaceFile(const std::filesystem::path& destination,
                                  absl::Span<const std::string_view> pieces);

  StagedFile(std::filesystem::path temporary, std::filesystem::path target,
             std::filesystem::path destination)
      : temporary_(std::move(temporary)),
        target_(std::move(target)),
        destination_(std::move(destination)) {}

  // With `commit`, the file is locked from its making until it has been committed.
  static absl::StatusOr<StagedFile> Stage(const std::filesystem::path& destination,
                                          absl::Span<const std::string_view> pieces, bool commit);

  std::filesystem::path temporary_;  // Empty once there is nothing to remove.
  std::filesystem::path target_;     // Where the destination leads.
  std::filesystem::path destination_;
};

// Stages one file and commits it. It first removes from the folder whatever temporary files such
// calls left there when their process was killed, so those never pile up.
absl::Status ReplaceFile(const std::filesystem::path& destination,
                         absl::Span<const std::string_view> pieces);

}  // namespace plait

#endif  // PLAIT_FORMATS_STAGED_FILE_H_
