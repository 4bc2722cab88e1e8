#include "formats/staged_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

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

// Whatever would make the commit fail is found here, while nothing has been replaced.
absl::StatusOr<mode_t> ModeFor(const std::filesystem::path& destination) {
  struct stat old{};
  if (stat(destination.c_str(), &old) != 0) {
    if (errno != ENOENT) return CannotWrite(destination);
    return 0666;
  }
  if (S_ISREG(old.st_mode)) return old.st_mode & 0777;
  return Invalid(destination.string(), ": cannot write: it exists, and is not a regular file");
}

void RemoveAbandonedFiles(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(kLockedPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const OpenFile file(entry->path(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file.is_open() && file.TryLock()) unlink(entry->path().c_str());
  }
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Write(const std::filesystem::path& destination,
                                             absl::Span<const std::string_view> pieces) {
  ASSIGN_OR_RETURN(const mode_t mode, ModeFor(destination));
  std::filesystem::path temporary = TemporaryBeside(destination, kStagedPrefix);
  const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!file.is_open()) return CannotWrite(destination);
  StagedFile staged(std::move(temporary), destination);
  if (!file.WriteAndSync(pieces)) return CannotWrite(destination);
  return staged;
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) return CannotWrite(destination_);
  temporary_.clear();
  // A folder may be writable but not readable, and not every file system can sync one.
  const OpenFile folder(FolderOf(destination_), O_RDONLY | O_DIRECTORY);
  if (folder.is_open() && !folder.Sync() && errno != EINVAL) return CannotWrite(destination_);
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::filesystem::path& destination,
                         absl::Span<const std::string_view> pieces) {
  ASSIGN_OR_RETURN(const mode_t mode, ModeFor(destination));
  RemoveAbandonedFiles(FolderOf(destination));
  while (true) {
    std::filesystem::path temporary = TemporaryBeside(destination, kLockedPrefix);
    // Its owner must be able to open it again, to find that it is abandoned.
    const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode | S_IWUSR);
    if (!file.is_open()) return CannotWrite(destination);
    StagedFile staged(std::move(temporary), destination);
    // Until it is locked, another writer may take it for abandoned.
    if (file.TryLock() ? file.IsRemoved() : errno == EWOULDBLOCK) continue;
    if (!file.WriteAndSync(pieces)) return CannotWrite(destination);
    return staged.Commit();
  }
}

}  // namespace plait
