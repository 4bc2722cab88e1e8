#include "tools/tensor_folder.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/crc/crc32c.h"
#include "device/error.h"
#include "formats/npy.h"
#include "tools/terminal.h"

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

absl::Status WriteTensors(const std::filesystem::path& folder, absl::Span<const std::string> names,
                          absl::Span<const Tensor> tensors) {
  ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> paths, TensorPaths(folder, names));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return Invalid(folder.string(), ": cannot create the folder: ", error.message());

  std::vector<StagedFile> files;
  for (size_t i = 0; i < paths.size(); ++i) {
    ASSIGN_OR_RETURN(StagedFile file, StageNpy(tensors[i], paths[i]));
    files.push_back(std::move(file));
  }
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace plait
