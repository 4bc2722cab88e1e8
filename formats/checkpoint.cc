#include "formats/checkpoint.h"

#include <algorithm>
#include <string>
#include <utility>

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

absl::StatusOr<Checkpoint> ReadAndVerify(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Bytes bytes, MapFile(path));
  Checkpoint file;
  ASSIGN_OR_RETURN(file.tensors, ParseSafetensors(bytes, &file.metadata));
  int version = 0;
  if (!absl::SimpleAtoi(file.metadata[kVersionKey], &version)) {
    return Invalid("it is a safetensors file, but not a checkpoint: it has no format version");
  }
  if (version > kCheckpointVersion) {
    return Unsupported("the checkpoint has format version ", version,
                       ", and this Plait reads up to version ", kCheckpointVersion);
  }
  const std::vector<std::string> sums =
      absl::StrSplit(file.metadata[kTensorSumsKey], ' ', absl::SkipEmpty());
  if (file.metadata[kHeaderSumKey] != SumOfHeader(file) || sums.size() != file.tensors.size()) {
    return Damaged("its header does not match its checksum");
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (SumOfBytes(BytesOf(file.tensors[i].value)) != sums[i]) {
      return Damaged("\"", file.tensors[i].name, "\" does not match its checksum");
    }
  }
  std::erase_if(file.metadata, [](const auto& m) { return m.first.starts_with(kOwnKeyPrefix); });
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
    *out += SumOfBytes(BytesOf(tensor.value));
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
