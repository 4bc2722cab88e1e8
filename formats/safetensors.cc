#include "formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "formats/elements.h"
#include "nlohmann/json.hpp"
#include "tensor/narrow.h"

namespace plait {
namespace {

// No array or object is ever held in one, since destroying those takes memory, and so would end the
// process if that had run out.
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

// What a header says of a tensor. A field is absent if it is missing or of the wrong kind.
struct Description {
  std::optional<std::string> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> range;
};

// Takes what it knows from a header, which must be an object, and passes over the rest.
class HeaderReader final : public Json::json_sax_t {
 public:
  bool key(std::string& text) override {
    if (depth_ == 1) {
      tensor_ = text == kMetadataKey ? nullptr : &(tensors[text] = {});
      field_.reset();
    }
    if (depth_ == 2) field_ = std::move(text);
    return true;
  }

  bool string(std::string& text) override {
    if (IsField("dtype")) {
      tensor_->dtype = std::move(text);
    } else if (depth_ == 2 && field_ && tensor_ == nullptr) {
      metadata[*field_] = std::move(text);
    }
    return OtherValue();
  }

  bool number_unsigned(uint64_t number) override {
    if (list_ == nullptr || !std::in_range<int64_t>(number)) return OtherValue();
    (*list_)->push_back(static_cast<int64_t>(number));
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (!OtherValue()) return false;
    if (IsField("shape")) list_ = &tensor_->shape;
    if (IsField("data_offsets")) list_ = &tensor_->range;
    if (list_ != nullptr) list_->emplace();
    ++depth_;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    ++depth_;
    return OtherValue();
  }

  bool end_array() override { return End(); }
  bool end_object() override { return End(); }
  bool null() override { return OtherValue(); }
  bool boolean(bool /*value*/) override { return OtherValue(); }
  bool number_integer(int64_t /*number*/) override { return OtherValue(); }
  bool number_float(double /*number*/, const std::string& /*text*/) override {
    return OtherValue();
  }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

  std::map<std::string, Description> tensors;
  SafetensorsMetadata metadata;

 private:
  bool IsField(std::string_view name) const {
    return depth_ == 2 && tensor_ != nullptr && field_ == name;
  }

  // It spoils a list of sizes, and cannot be the whole header.
  bool OtherValue() {
    if (list_ != nullptr) std::exchange(list_, nullptr)->reset();
    return depth_ > 0;
  }

  bool End() {
    list_ = nullptr;
    --depth_;
    return true;
  }

  int64_t depth_ = 0;
  Description* tensor_ = nullptr;  // Null in the metadata.
  std::optional<std::string> field_;
  std::optional<Shape>* list_ = nullptr;  // Being read, and all sizes so far.
};

absl::StatusOr<DType> ParseDType(const std::optional<std::string>& code) {
  if (!code) return Invalid("it has no dtype");
  for (DType dtype : kElementDTypes) {
    if (!code->empty() && code == TypeCode(dtype)) return dtype;
  }
  return Unsupported("dtype ", *code, " is not supported");
}

struct Entry {
  std::string name;
  TensorType type;
  int64_t begin = 0;
  int64_t end = 0;
};

absl::StatusOr<Entry> ParseEntry(const std::string& name, const Description& entry) {
  ASSIGN_OR_RETURN(const DType dtype, ParseDType(entry.dtype));
  if (!entry.shape) return Invalid("\"shape\" is not a list of sizes");
  if (!entry.range) return Invalid("\"data_offsets\" is not a list of sizes");
  const Shape& range = *entry.range;
  if (range.size() != 2 || range[0] > range[1]) return Invalid("\"data_offsets\" is not a range");
  return Entry{name, {dtype, *entry.shape}, range[0], range[1]};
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

// Throws `Json::type_error` unless it is UTF-8.
std::string Quoted(const std::string& text) { return Json(text).dump(); }

// A JSON object. The values are JSON already.
std::string ObjectOf(const std::map<std::string, std::string>& members) {
  const auto add = [](std::string* out, const auto& member) {
    absl::StrAppend(out, Quoted(member.first), ":", member.second);
  };
  return absl::StrCat("{", absl::StrJoin(members, ",", add), "}");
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
  std::map<std::string, std::string> header;
  std::vector<std::string_view> pieces(1);
  int64_t offset = 0;
  // The format allows no padding, but the widest elements first leave every tensor aligned.
  for (int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, value] : tensors) {
      if (SizeOf(value.dtype()) != width) continue;
      if (name == kMetadataKey || header.contains(name)) {
        return Invalid("the name \"", name, "\" is reserved or used twice");
      }
      const std::string_view bytes = kept.emplace_back(PackedBytesOf(value)).view;
      header[name] = ObjectOf(
          {{"dtype", Quoted(TypeCode(value.dtype()))},
           {"shape", absl::StrCat("[", absl::StrJoin(value.shape(), ","), "]")},
           {"data_offsets", absl::StrCat("[", offset, ",", offset + std::ssize(bytes), "]")}});
      offset += std::ssize(bytes);
      pieces.push_back(bytes);
    }
  }

  const auto owner = std::make_shared<std::string>();
  std::string& text = *owner;
  try {
    std::map<std::string, std::string> notes;
    for (const auto& [key, note] : metadata) notes[key] = Quoted(note);
    if (!notes.empty()) header.emplace(kMetadataKey, ObjectOf(notes));
    text = ObjectOf(header);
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
  HeaderReader header;
  if (!Json::sax_parse(file.view.substr(sizeof length, length), &header)) return foreign;
  if (metadata != nullptr) *metadata = std::move(header.metadata);

  const auto context = [](std::string_view name) { return absl::StrCat("tensor \"", name, "\""); };
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.tensors) {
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
