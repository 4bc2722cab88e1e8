#include "formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "device/error.h"
#include "tensor/tensor.h"

namespace plait {
namespace {

struct Signature {
  std::string_view prefix;
  std::string_view format;
};

// A process may have only about 65,000 mappings, and a model may have a file for each tensor.
constexpr size_t kMostCopiedBytes = 64 << 10;

constexpr std::string_view kGitLfsPrefix = "version https://git-lfs";

// What users are apt to pass in place of a model or an array.
constexpr Signature kSignatures[] = {
    {kGitLfsPrefix, "a Git LFS pointer: fetch the file itself with `git lfs pull`"},
    {"PK\x03\x04", "a zip archive, such as a .npz file or a PyTorch checkpoint"},
    {"\x1f\x8b", "a gzip archive"},
    {"\x93NUMPY", "a .npy file"},
    {"\x89HDF", "an HDF5 file"},
    {"GGUF", "a GGUF file"},
    {"<!DOCTYPE", "a web page"},
    {"<!doctype", "a web page"},
    {"<html", "a web page"},
    {"\xff\xfe", "UTF-16 text, where UTF-8 is the only encoding read"},
    {"\xfe\xff", "UTF-16 text, where UTF-8 is the only encoding read"},
};

absl::StatusOr<Bytes> CopyOf(std::string_view contents) {
  ASSIGN_OR_RETURN(const Tensor copy,
                   Tensor::Wrap({DType::kUint8, {std::ssize(contents)}}, contents.data()).Clone());
  return Bytes{{copy.data<const char>(), contents.size()}, copy.buffer().owner};
}

}  // namespace

void Bytes::Evict() const {
  if (!mapped) return;
  const size_t before = reinterpret_cast<uintptr_t>(view.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(view.data()) - before, before + view.size(), MADV_DONTNEED);
}

absl::StatusOr<Bytes> MapFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe that has no writer would hang.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot open");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info{};
  if (fstat(descriptor, &info) != 0) return absl::ErrnoToStatus(errno, "cannot read");
  if (S_ISDIR(info.st_mode)) return Invalid("is a directory, not a file");
  if (!S_ISREG(info.st_mode)) return Invalid("is a pipe or a device, not a regular file");
  const size_t size = info.st_size;
  if (size == 0) return Invalid("the file is empty");

  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED && errno == ENOMEM) {
    return absl::ResourceExhaustedError(
        "cannot map: the process is out of address space (ulimit -v) or of mappings "
        "(vm.max_map_count)");
  }
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map");
  Bytes bytes{{static_cast<const char*>(data), size},
              std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); }),
              /*mapped=*/true};
  if (bytes.view.starts_with(kGitLfsPrefix)) {
    return Invalid("is a Git LFS pointer, not the file itself: fetch that with `git lfs pull`");
  }
  return size <= kMostCopiedBytes ? CopyOf(bytes.view) : bytes;
}

absl::StatusOr<Bytes> MapFileWithin(const std::filesystem::path& folder, std::string_view name) {
  const std::filesystem::path relative(name);
  if (name.empty() || name.find('\0') != std::string_view::npos) return Invalid("not a file name");
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0) {
    return Invalid("must lie within the model's folder: an absolute path or \"..\" is refused");
  }
  return MapFile(folder / relative);
}

std::string_view RecognizeFormat(std::string_view contents) {
  for (const auto& [prefix, format] : kSignatures) {
    if (contents.starts_with(prefix)) return format;
  }
  return "";
}

absl::Status NotInFormat(std::string_view expected, std::string_view contents) {
  const std::string_view format = RecognizeFormat(contents);
  if (!format.empty()) return Invalid("not ", expected, ": it looks like ", format);
  return Invalid("not ", expected, ": the file is truncated, damaged or in another format");
}

}  // namespace plait
