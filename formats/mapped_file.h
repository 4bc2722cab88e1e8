// Reads files by mapping them, and says what is wrong with one that is not what it should be.
//
// Errors here do not name the file: callers do.

#ifndef PLAIT_FORMATS_MAPPED_FILE_H_
#define PLAIT_FORMATS_MAPPED_FILE_H_

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace plait {

// Read-only bytes, which `owner` keeps alive. With no owner they are only borrowed for a call.
struct Bytes {
  Bytes Sub(size_t offset, size_t size = std::string_view::npos) const {
    return {view.substr(offset, size), owner, mapped};
  }

  // Says that they will not be read again soon. Those of a file then stop counting as resident.
  void Evict() const;

  std::string_view view;
  std::shared_ptr<const void> owner;
  bool mapped = false;  // They lie in a mapping of a file.
};

// Refuses anything but a regular file, an empty one, and a Git LFS pointer. The bytes outlast the
// file's removal or replacement, but it must not be rewritten in place while they are in use.
// Those of a small file are a copy, which holds no mapping.
absl::StatusOr<Bytes> MapFile(const std::filesystem::path& path);

// Maps a file that a model in `folder` names. The name may not be absolute or climb with "..", but
// may be that of a symbolic link, as in a Hugging Face cache.
absl::StatusOr<Bytes> MapFileWithin(const std::filesystem::path& folder, std::string_view name);

// What `contents` look like, such as "a zip archive", or nothing if they are not recognised.
std::string_view RecognizeFormat(std::string_view contents);

// The error for `contents` that are not `expected`, such as "an ONNX model".
absl::Status NotInFormat(std::string_view expected, std::string_view contents);

}  // namespace plait

#endif  // PLAIT_FORMATS_MAPPED_FILE_H_
