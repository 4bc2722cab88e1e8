#include "tools/tensor_folder.h"

#include <cstdint>
#include <cstdlib>
#include <map>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "device/error.h"
#include "device/printable.h"
#include "formats/npy.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"
#include "tools/sparse_folder.h"

namespace plait {
namespace {

std::string FileName(std::string_view name) {
  constexpr size_t kMaxStem = 251;  // File systems allow 255 bytes.
  constexpr size_t kShortenedStem = 200;
  std::string stem = EscapeBytes(name, "%", "%/\\");
  if (stem.starts_with('.')) stem.replace(0, 1, "%2E");
  if (stem.size() > kMaxStem) {
    size_t end = kShortenedStem;
    while ((stem[end] & 0xc0) == 0x80) --end;  // Not within a character.
    stem.resize(end);
    // No escaped name has "%-" in it.
    absl::StrAppend(&stem, "%-",
                    absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(name)), absl::kZeroPad8));
  }
  return stem + ".npy";
}

std::filesystem::path ItemPath(const std::filesystem::path& folder, size_t index) {
  return folder / absl::StrCat(index, ".npy");
}

absl::Status CreateFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return absl::OkStatus();
  return Invalid(folder.string(), ": cannot create the folder: ", error.message());
}

// Only the file system knows which names it takes for the same, so they are tried in a folder
// apart.
absl::Status RequireDistinct(const std::filesystem::path& folder,
                             absl::Span<const std::string> names) {
  std::string trial = folder / ".plait-XXXXXX";
  if (names.size() < 2 || mkdtemp(trial.data()) == nullptr) return absl::OkStatus();
  std::error_code error;
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(trial, error); };
  for (std::string_view name : std::set<std::string_view>(names.begin(), names.end())) {
    if (std::filesystem::create_directory(trial + "/" + FileName(name), error) || error) continue;
    return Invalid(folder.string(), ": its file system ignores case, so \"", Printable(name),
                   "\" would share a file with another result: write them elsewhere");
  }
  return absl::OkStatus();
}

absl::Status Stage(const Tensor& value, const std::filesystem::path& path,
                   std::vector<StagedFile>& files) {
  if (IsSequence(value)) {
    RETURN_IF_ERROR(CreateFolder(SequencePath(path)));
    for (size_t i = 0; const Tensor& item : ItemsOf(value)) {
      RETURN_IF_ERROR(Stage(item, ItemPath(SequencePath(path), i++), files));
    }
  } else if (IsSparse(value)) {
    RETURN_IF_ERROR(CreateFolder(SequencePath(path)));
    ASSIGN_OR_RETURN(const std::vector<NamedTensor> parts, SparseFiles(value));
    for (const auto& [name, part] : parts)
      RETURN_IF_ERROR(Stage(part, SequencePath(path) / name, files));
  } else if (IsAbsent(value)) {
    // Nothing says whether it stands for a sequence, so such a folder may well be the user's own.
    std::error_code error;
    if (std::filesystem::exists(ItemPath(SequencePath(path), 0), error)) {
      return Invalid(SequencePath(path).string(),
                     ": would be read in place of an output that is absent: move it away");
    }
  } else {
    ASSIGN_OR_RETURN(StagedFile file, StageNpy(value, path));
    files.push_back(std::move(file));
  }
  return absl::OkStatus();
}

// Of an earlier value at `path`, which the sequence or absent `value` has not replaced.
absl::Status RemoveLeftovers(const Tensor& value, const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path stale = path;
  if (IsAbsent(value)) std::filesystem::remove(stale, error);
  for (size_t index = value.elements(); IsSequence(value); ++index) {
    stale = ItemPath(SequencePath(path), index);
    if (!std::filesystem::remove(stale, error)) break;
  }
  return error ? Invalid(stale.string(), ": cannot remove: ", error.message()) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::filesystem::path>> TensorPaths(
    const std::filesystem::path& folder, absl::Span<const std::string> names) {
  std::map<std::string, std::string_view> owners;
  std::vector<std::filesystem::path> paths;
  for (const std::string& name : names) {
    const auto& [file, owner] = *owners.emplace(FileName(name), name).first;
    if (owner != name) {
      return Invalid("\"", owner, "\" and \"", name, "\" shorten to one file name: rename either");
    }
    paths.push_back(folder / file);
  }
  return paths;
}

std::filesystem::path SequencePath(std::filesystem::path file) {
  if (file.replace_extension().extension() == ".npy") file.replace_extension() += "%2Enpy";
  return file;
}

absl::StatusOr<std::vector<std::filesystem::path>> ItemPaths(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::string other;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) continue;
    if (entry->path().extension() == ".npy") {
      paths.push_back(ItemPath(folder, paths.size()));
    } else {
      other = entry->path().filename();
    }
  }
  if (!error && (!paths.empty() || other.empty())) return paths;
  return Invalid(folder.string(), ": a sequence is a folder of 0.npy, 1.npy and so on: ",
                 error ? error.message() : "this one has only files such as " + Printable(other));
}

absl::Status WriteTensors(const std::filesystem::path& folder, absl::Span<const std::string> names,
                          absl::Span<const Tensor> tensors) {
  ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> paths, TensorPaths(folder, names));
  RETURN_IF_ERROR(CreateFolder(folder));
  RETURN_IF_ERROR(RequireDistinct(folder, names));
  std::vector<StagedFile> files;
  for (size_t i = 0; i < paths.size(); ++i) RETURN_IF_ERROR(Stage(tensors[i], paths[i], files));
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!IsElement(tensors[i].dtype())) RETURN_IF_ERROR(RemoveLeftovers(tensors[i], paths[i]));
  }
  return absl::OkStatus();
}

}  // namespace plait
