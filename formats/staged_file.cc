#include "formats/staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "device/error.h"

namespace plait {
namespace {

absl::Status CannotWrite(const std::filesystem::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, path.string() + ": cannot write");
}

bool WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Write(const std::filesystem::path& destination,
                                             absl::Span<const std::string_view> pieces) {
  // Whatever would make the commit fail is found now, while nothing has been replaced.
  struct stat old{};
  const bool replaces = stat(destination.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) return CannotWrite(destination);
  if (replaces && !S_ISREG(old.st_mode)) {
    return Invalid(destination.string(), ": cannot write: it exists, and is not a regular file");
  }

  std::random_device random;
  std::filesystem::path temporary =
      destination.parent_path() / absl::StrCat(".plait-", random(), "-", random(), ".tmp");
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return CannotWrite(destination);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  StagedFile file(std::move(temporary), destination);
  for (std::string_view piece : pieces) {
    if (!WriteAll(descriptor, piece)) return CannotWrite(destination);
  }
  if (fsync(descriptor) != 0) return CannotWrite(destination);
  return file;
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) return CannotWrite(destination_);
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace plait
