#include "formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "device/error.h"
#include "formats/elements.h"
#include "nlohmann/json.hpp"
#include "tensor/narrow.h"

namespace plait {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

// Empty if the format has no name for it.
std::string TypeCode(DType dtype) {
  constexpr std::pair<DType, const char*> kCodes[] = {{DType::kComplex64, "C64"},
                                                      {DType::kFloat8E4M3FN, "F8_E4M3"},
                                                      {DType::kFloat8E4M3FNUZ, "F8_E4M3FNUZ"},
                                                      {DType::kFloat8E5M2, "F8_E5M2"},
                                                      {DType::kFloat8E5M2FNUZ, "F8_E5M2FNUZ"},
                                                      {DType::kFloat8E8M0, "F8_E8M0"},
                                                      {DType::kFloat4E2M1, "F4"}};
  for (const auto& [known, code] : kCodes) {
    if (dtype == known) return code;
  }
  return IsPlain(dtype) ? absl::AsciiStrToUpper(Name(dtype)) : "";
}

absl::StatusOr<DType> ParseDType(const Json& entry) {
  const auto code = entry.find("dtype");
  if (code == entry.end() || !code->is_string()) return Invalid("it has no dtype");
  const auto& text = code->get_ref<const std::string&>();
  for (DType dtype : kElementDTypes) {
    if (!text.empty() && text == TypeCode(dtype)) return dtype;
  }
  return Unsupported("dtype ", text, " is not supported");
}

absl::StatusOr<Shape> ParseSizes(const Json& entry, const char* key) {
  const auto is_size = [](const Json& number) {
    return number.is_number_unsigned() && std::in_range<int64_t>(number.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    return Invalid("\"", key, "\" is not a list of sizes");
  }
  Shape sizes;
  for (const Json& number : *list) sizes.push_back(number.get<int64_t>());
  return sizes;
}

struct Entry {
  std::string name;
  TensorType type;
  int64_t begin = 0;
  int64_t end = 0;
};

absl::StatusOr<Entry> ParseEntry(const std::string& name, const Json& entry) {
  ASSIGN_OR_RETURN(const DType dtype, ParseDType(entry));
  ASSIGN_OR_RETURN(Shape shape, ParseSizes(entry, "shape"));
  ASSIGN_OR_RETURN(const Shape range, ParseSizes(entry, "data_offsets"));
  if (range.size() != 2 || range[0] > range[1]) return Invalid("\"data_offsets\" is not a range");
  return Entry{name, {dtype, std::move(shape)}, range[0], range[1]};
}

absl::Status CheckCoverage(absl::Span<const Entry> entries, int64_t data_bytes) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const Entry& entry : entries) ranges.emplace_back(entry.begin, entry.end);
  std::ranges::sort(ranges);
  int64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != covered) return Invalid("tensors overlap or leave a gap at offset ", begin);
    covered = end;
  }
  if (covered == data_bytes) return absl::OkStatus();
  return Invalid(covered > data_bytes ? "truncated: " : "", "the header describes ", covered,
                 " bytes of data, but the file has ", data_bytes);
}

void ParseMetadata(const Json& description, SafetensorsMetadata& metadata) {
  if (!description.is_object()) return;
  for (const auto& [key, value] : description.get_ref<const Json::object_t&>()) {
    if (value.is_string()) metadata[key] = value.get<std::string>();
  }
}

// The pieces of the file. `kept` gets what they point into, apart from the tensors.
absl::StatusOr<std::vector<std::string_view>> LayOut(absl::Span<const NamedTensor> tensors,
                                                     const SafetensorsMetadata& metadata,
                                                     std::vector<Bytes>& kept) {
  for (const auto& [name, value] : tensors) {
    if (SafetensorsHolds(value.type())) continue;
    return Unsupported("\"", name, "\" is ", value.type().ToString(),
                       ", which a safetensors file cannot hold");
  }
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::vector<std::string_view> pieces(1);
  int64_t offset = 0;
  // The format allows no padding, but the widest elements first leave every tensor aligned.
  for (int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, value] : tensors) {
      if (SizeOf(value.dtype()) != width) continue;
      if (name == kMetadataKey || header.contains(name)) {
        return Invalid("the name \"", name, "\" is reserved or used twice");
      }
      Json& entry = header[name];
      entry["dtype"] = TypeCode(value.dtype());
      entry["shape"] = Ints(value.shape().begin(), value.shape().end());
      const std::string_view bytes = kept.emplace_back(PackedBytesOf(value)).view;
      entry["data_offsets"] = Ints{offset, offset + std::ssize(bytes)};
      offset += std::ssize(bytes);
      pieces.push_back(bytes);
    }
  }

  const auto owner = std::make_shared<std::string>();
  std::string& text = *owner;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    return Invalid("a tensor's name", metadata.empty() ? "" : " or some metadata",
                   " is not valid UTF-8");
  }
  // The data then begins on a cache line.
  text.append(63 - (sizeof(uint64_t) + text.size() - 1) % 64, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes) return Invalid("too many tensors or too much metadata for a file");
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  pieces[0] = kept.emplace_back(text, owner).view;
  return pieces;
}

}  // namespace

bool SafetensorsHolds(const TensorType& type) {
  return !TypeCode(type.dtype).empty() && type.elements() * BitsOf(type.dtype) % 8 == 0;
}

absl::StatusOr<std::vector<NamedTensor>> ParseSafetensors(const Bytes& file,
                                                          SafetensorsMetadata* metadata) {
  absl::Status foreign = NotInFormat("a safetensors file", file.view);
  uint64_t length = 0;
  if (file.view.size() < sizeof length) return foreign;
  std::memcpy(&length, file.view.data(), sizeof length);
  if (length > std::min(kMaxHeaderBytes, file.view.size() - sizeof length)) return foreign;
  const Json header =
      Json::parse(file.view.substr(sizeof length, length), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return foreign;
  if (const auto found = header.find(kMetadataKey); found != header.end() && metadata != nullptr) {
    ParseMetadata(*found, *metadata);
  }

  const auto context = [](std::string_view name) { return absl::StrCat("tensor \"", name, "\""); };
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.get_ref<const Json::object_t&>()) {
    if (name == kMetadataKey) continue;
    ASSIGN_OR_RETURN(entries.emplace_back(), ParseEntry(name, description),
                     Within(context(name), _));
  }
  const Bytes data = file.Sub(sizeof length + length);
  RETURN_IF_ERROR(CheckCoverage(entries, std::ssize(data.view)));

  std::vector<NamedTensor> tensors;
  for (const auto& [name, type, begin, end] : entries) {
    ASSIGN_OR_RETURN(Tensor value, TensorFromPackedBytes(type, data.Sub(begin, end - begin)),
                     Within(context(name), _));
    tensors.push_back({name, std::move(value)});
  }
  return tensors;
}

absl::StatusOr<StagedFile> StageSafetensors(absl::Span<const NamedTensor> tensors,
                                            const std::filesystem::path& path) {
  std::vector<Bytes> kept;
  ASSIGN_OR_RETURN(const auto pieces, LayOut(tensors, {}, kept), Within(path.string(), _));
  return StagedFile::Write(path, pieces);
}

absl::Status SaveSafetensors(absl::Span<const NamedTensor> tensors,
                             const SafetensorsMetadata& metadata,
                             const std::filesystem::path& path) {
  std::vector<Bytes> kept;
  ASSIGN_OR_RETURN(const auto pieces, LayOut(tensors, metadata, kept), Within(path.string(), _));
  return ReplaceFile(path, pieces);
}

}  // namespace plait
