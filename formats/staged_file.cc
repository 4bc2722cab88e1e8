#include "formats/staged_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <random>
#include <tuple>

#include "device/error.h"

namespace plait {
namespace {

constexpr std::string_view kStagedPrefix = ".plait-";
// Such a file is locked for as long as its writer lives.
constexpr std::string_view kLockedPrefix = ".plait-saving-";
constexpr std::string_view kTemporarySuffix = ".tmp";

class OpenFile {
 public:
  OpenFile(const std::filesystem::path& path, int flags, mode_t mode = 0)
      : descriptor_(open(path.c_str(), flags | O_CLOEXEC, mode)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (is_open()) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }
  bool Sync() const { return fsync(descriptor_) == 0; }
  bool TryLock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }
  bool IsRemoved() const {
    struct stat about{};
    return fstat(descriptor_, &about) == 0 && about.st_nlink == 0;
  }

  // As far as it can: the group may not be ours to give, and some file systems have neither.
  void TakePermissionsOf(const struct stat& other) const {
    std::ignore = fchown(descriptor_, -1, other.st_gid);
    fchmod(descriptor_, other.st_mode & 0777);
  }

  bool WriteAndSync(absl::Span<const std::string_view> pieces) const {
    for (std::string_view bytes : pieces) {
      while (!bytes.empty()) {
        const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) bytes.remove_prefix(written);
      }
    }
    return Sync();
  }

 private:
  int descriptor_;
};

absl::Status CannotWrite(const std::filesystem::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, path.string() + ": cannot write");
}

std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path TemporaryBeside(const std::filesystem::path& path, std::string_view prefix) {
  std::random_device random;
  return FolderOf(path) / absl::StrCat(prefix, random(), "-", random(), kTemporarySuffix);
}

// The file that is there, if any. Whatever would make the commit fail, such as a loop of links, is
// found here, while nothing has been replaced.
absl::StatusOr<std::optional<struct stat>> OldFileAt(const std::filesystem::path& destination) {
  struct stat old{};
  if (stat(destination.c_str(), &old) != 0) {
    if (errno != ENOENT) return CannotWrite(destination);
    return std::nullopt;
  }
  if (S_ISREG(old.st_mode)) return old;
  return Invalid(destination.string(), ": cannot write: it exists, and is not a regular file");
}

// Unlike `weakly_canonical`, it also follows a link to a file that is not there yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMostLinks = 40;  // Linux's limit.
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// A `directory_iterator` would end the process if memory ran out.
void RemoveAbandonedFiles(const std::filesystem::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (listing == nullptr) return;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(kLockedPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const std::filesystem::path path = folder / name;
    const OpenFile file(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file.is_open() && file.TryLock()) unlink(path.c_str());
  }
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Write(const std::filesystem::path& destination,
                                             absl::Span<const std::string_view> pieces) {
  return Stage(destination, pieces, /*commit=*/false);
}

absl::StatusOr<StagedFile> StagedFile::Stage(const std::filesystem::path& destination,
                                             absl::Span<const std::string_view> pieces,
                                             bool commit) {
  ASSIGN_OR_RETURN(const std::optional<struct stat> old, OldFileAt(destination));
  const std::filesystem::path target = FollowLinks(destination);
  if (commit) RemoveAbandonedFiles(FolderOf(target));
  // Its owner must be able to open it again, to find that it is abandoned.
  const mode_t mode = old ? S_IRUSR | S_IWUSR : 0666;
  while (true) {
    std::filesystem::path temporary =
        TemporaryBeside(target, commit ? kLockedPrefix : kStagedPrefix);
    StagedFile staged({}, target, destination);
    const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file.is_open()) return CannotWrite(destination);
    staged.temporary_ = std::move(temporary);
    // Until it is locked, another writer may take it for abandoned.
    if (commit && (file.TryLock() ? file.IsRemoved() : errno == EWOULDBLOCK)) continue;
    if (!file.WriteAndSync(pieces)) return CannotWrite(destination);
    if (old) file.TakePermissionsOf(*old);
    if (commit) RETURN_IF_ERROR(staged.Commit());
    return staged;
  }
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  // A folder may be writable but not readable, and not every file system can sync one.
  const OpenFile folder(FolderOf(target_), O_RDONLY | O_DIRECTORY);
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) return CannotWrite(destination_);
  temporary_.clear();
  if (folder.is_open() && !folder.Sync() && errno != EINVAL) return CannotWrite(destination_);
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::filesystem::path& destination,
                         absl::Span<const std::string_view> pieces) {
  return StagedFile::Stage(destination, pieces, /*commit=*/true).status();
}

}  // namespace plait
