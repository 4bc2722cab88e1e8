#include "formats/checkpoint.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "formats/elements.h"

namespace plait {
namespace {

constexpr int kCheckpointVersion = 1;

constexpr std::string_view kOwnKeyPrefix = "plait.checkpoint.";
constexpr char kVersionKey[] = "plait.checkpoint.version";
// Of each tensor's bytes, in order of name.
constexpr char kTensorSumsKey[] = "plait.checkpoint.tensor_crc32c";
// Of the names, the types and all other metadata.
constexpr char kHeaderSumKey[] = "plait.checkpoint.header_crc32c";

std::string SumOfBytes(std::string_view bytes) {
  return absl::StrCat(
      absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), absl::kZeroPad8));
}

std::string SumOfHeader(const Checkpoint& file) {
  std::string text;
  const auto add = [&](std::string_view key, std::string_view value) {
    absl::StrAppend(&text, key.size(), ":", key, value.size(), ":", value);
  };
  for (const auto& [name, value] : file.tensors) add(name, value.type().ToString());
  for (const auto& [key, value] : file.metadata) {
    if (key != kHeaderSumKey) add(key, value);
  }
  return SumOfBytes(text);
}

template <typename... Pieces>
absl::Status Damaged(const Pieces&... pieces) {
  return absl::DataLossError(absl::StrCat("the checkpoint is damaged: ", pieces...));
}

// A mapping would follow a file that is being overwritten, and fault if it were cut short.
absl::StatusOr<Bytes> CopyOfFile(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot open");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat about{};
  if (fstat(descriptor, &about) != 0) return absl::ErrnoToStatus(errno, "cannot read");
  if (!S_ISREG(about.st_mode)) return Invalid("is a directory, a pipe or a device, not a file");

  ASSIGN_OR_RETURN(const Tensor copy, Tensor::Allocate({DType::kUint8, {about.st_size}}));
  char* const data = static_cast<char*>(copy.data());
  int64_t filled = 0;
  while (filled < about.st_size) {
    const ssize_t got = read(descriptor, data + filled, about.st_size - filled);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "cannot read");
    if (got > 0) filled += got;
  }
  return Bytes{std::string_view(data, filled), std::make_shared<Tensor>(copy)};
}

bool IsOwn(const SafetensorsMetadata::value_type& pair) {
  return pair.first.starts_with(kOwnKeyPrefix);
}

absl::Status RefuseNewerCheckpoint(std::string_view stated) {
  int64_t version = 0;
  if (!absl::SimpleAtoi(stated, &version) || version <= kCheckpointVersion) return absl::OkStatus();
  return Unsupported("the checkpoint has format version ", version,
                     ", and this Plait reads up to version ", kCheckpointVersion);
}

absl::StatusOr<Checkpoint> ReadAndVerify(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Bytes bytes, CopyOfFile(path));
  if (bytes.view.empty()) return Damaged("the file is empty");
  Checkpoint file;
  absl::StatusOr<std::vector<NamedTensor>> tensors = ParseSafetensors(bytes, &file.metadata);
  if (!tensors.ok()) {
    RETURN_IF_ERROR(RefuseNewerCheckpoint(file.metadata[kVersionKey]));  // It may have new dtypes.
    const bool other_cause =
        absl::IsResourceExhausted(tensors.status()) || !RecognizeFormat(bytes.view).empty();
    return other_cause ? tensors.status() : Damaged(tensors.status().message());
  }
  file.tensors = *std::move(tensors);
  if (std::ranges::none_of(file.metadata, IsOwn)) {
    return Invalid("it is a safetensors file, but not a checkpoint: it has no format version");
  }
  // A header that is sound with this version in it is of this version, whatever it now says.
  const std::string current = absl::StrCat(kCheckpointVersion);
  const std::string stated = std::exchange(file.metadata[kVersionKey], current);
  const bool sound = file.metadata[kHeaderSumKey] == SumOfHeader(file);
  if (!sound) RETURN_IF_ERROR(RefuseNewerCheckpoint(stated));
  const std::vector<std::string> sums =
      absl::StrSplit(file.metadata[kTensorSumsKey], ' ', absl::SkipEmpty());
  if (!sound || stated != current || sums.size() != file.tensors.size()) {
    return Damaged("its header does not match its checksum");
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (SumOfBytes(PackedBytesOf(file.tensors[i].value).view) != sums[i]) {
      return Damaged("\"", file.tensors[i].name, "\" does not match its checksum");
    }
  }
  std::erase_if(file.metadata, IsOwn);
  return file;
}

}  // namespace

absl::Status SaveCheckpoint(Checkpoint checkpoint, const std::filesystem::path& path) {
  auto& [tensors, metadata] = checkpoint;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kOwnKeyPrefix)) {
      return Invalid(path.string(), ": the metadata key \"", key, "\" is reserved");
    }
  }
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  metadata[kVersionKey] = absl::StrCat(kCheckpointVersion);
  metadata[kTensorSumsKey] = absl::StrJoin(tensors, " ", [](std::string* out, const auto& tensor) {
    *out += SumOfBytes(PackedBytesOf(tensor.value).view);
  });
  metadata[kHeaderSumKey] = SumOfHeader(checkpoint);
  return SaveSafetensors(tensors, metadata, path);
}

absl::StatusOr<Checkpoint> LoadCheckpoint(const std::filesystem::path& path) {
  absl::StatusOr<Checkpoint> checkpoint = ReadAndVerify(path);
  if (!checkpoint.ok()) return Within(path.string(), checkpoint.status());
  return checkpoint;
}

}  // namespace plait
