#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/elements.h"
#include "tensor/complex.h"
#include "tensor/strings.h"

namespace plait {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's code without the byte order, such as "f4". Empty if it has none, or no fixed one.
std::string NumpyCode(DType dtype) {
  if (IsNarrow(dtype) || dtype == DType::kString) return "";
  // The short names of the others begin with NumPy's letter for their kind.
  return absl::StrCat(dtype == DType::kBFloat16 ? "V" : Name(dtype).substr(0, 1), SizeOf(dtype));
}

// An element of a file: one number, or a string of `width` characters.
struct Descr {
  DType dtype;
  std::optional<int64_t> width;
  bool big_endian;
};

absl::StatusOr<Descr> ParseDescr(std::string_view descr, std::optional<DType> expected) {
  const bool big_endian = descr.starts_with('>');
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (DType dtype : kElementDTypes) {
    if (!code.empty() && code == NumpyCode(dtype)) return Descr{dtype, std::nullopt, big_endian};
  }
  if (uint32_t width = 0;
      code.find_first_of("US") == 0 && absl::SimpleAtoi(code.substr(1), &width) && width > 0) {
    return Descr{code[0] == 'U' ? DType::kUint32 : DType::kUint8, width, big_endian};
  }
  if (code == "V1" || code == "f1") {
    if (expected && IsNarrow(*expected)) return Descr{*expected, std::nullopt, false};
    return Unsupported("dtype '", descr, "' is one of the narrow types of ml_dtypes, ",
                       "and none is expected here");
  }
  if (code.starts_with('O')) {
    return Unsupported("dtype '", descr, "' (pickled Python objects) is not supported: ",
                       "save strings with astype(str)");
  }
  return Unsupported("dtype '", descr, "' is not supported: save an array of numbers or strings");
}

// Reads the few Python literals that a header holds.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<std::string_view> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    while (!Take(")")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      if (error != std::errc()) return std::nullopt;
      rest_.remove_prefix(end - rest_.begin());
      Take("L");  // Python 2 marked long integers.
      if (!Take(",") && !rest_.starts_with(')')) return std::nullopt;
    }
    return shape;
  }

 private:
  std::string_view rest_;
};

struct Header {
  Descr descr;
  Shape shape;
  bool fortran_order = false;
};

absl::StatusOr<Header> ParseHeader(std::string_view text, std::optional<DType> expected) {
  absl::Status damaged = Invalid("the .npy header is damaged");
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  LiteralReader reader(text);
  if (!reader.Take("{")) return damaged;
  while (!reader.Take("}")) {
    const std::optional<std::string_view> key = reader.String();
    if (!reader.Take(":")) return damaged;
    if (key == "descr") {
      if (reader.Take("[")) return Unsupported("structured arrays are not supported: save a field");
      descr = reader.String();
    } else if (key == "fortran_order") {
      fortran_order = reader.Bool();
    } else if (key == "shape") {
      shape = reader.Tuple();
    } else {
      return damaged;
    }
    reader.Take(",");
  }
  if (!descr || !fortran_order || !shape) return damaged;
  ASSIGN_OR_RETURN(const Descr element, ParseDescr(*descr, expected));
  return Header{element, *std::move(shape), *fortran_order};
}

// `characters` has a row for each string, padded with zeros: bytes, or else UTF-32.
absl::StatusOr<Tensor> UnpadStrings(const Tensor& characters) {
  Shape shape = characters.shape();
  const int64_t width = shape.back();
  shape.pop_back();
  const auto row = [&](auto* all, int64_t i) {
    const std::basic_string_view padded(all + i * width, width);
    return padded.substr(0, padded.find_last_not_of('\0') + 1);
  };
  absl::Status status;
  ASSIGN_OR_RETURN(Tensor strings, MakeStrings(shape, [&](int64_t i, std::string& text) {
                     if (characters.dtype() == DType::kUint8) {
                       text += row(characters.data<const char>(), i);
                     } else {
                       const absl::StatusOr<std::string> encoded =
                           EncodeUtf8(row(characters.data<const char32_t>(), i));
                       status.Update(encoded.status());
                       text += encoded.value_or("");
                     }
                   }));
  RETURN_IF_ERROR(status);
  return strings;
}

// The inverse, always in UTF-32.
absl::StatusOr<Tensor> PadStrings(const Tensor& strings) {
  std::vector<std::u32string> rows;
  int64_t width = 1;
  for (std::string_view text : strings.span<const std::string_view>()) {
    if (text.ends_with('\0'))
      return Unsupported("a .npy file would drop the NUL of ", Quoted(text));
    ASSIGN_OR_RETURN(rows.emplace_back(), DecodeUtf8(text));
    width = std::max(width, std::ssize(rows.back()));
  }
  ASSIGN_OR_RETURN(Tensor characters, Tensor::Zeros({DType::kUint32, {std::ssize(rows), width}}));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    std::ranges::copy(rows[i], characters.data<char32_t>() + i * width);
  }
  return characters;
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(const Bytes& file, std::optional<DType> expected) {
  std::string_view rest = file.view;
  if (!absl::ConsumePrefix(&rest, kMagic)) return NotInFormat("a .npy file", file.view);
  absl::Status truncated = Invalid("truncated: the file ends within its header");
  if (rest.size() < 6) return truncated;
  const int version = static_cast<unsigned char>(rest[0]);
  if (version < 1 || version > 3) return Unsupported(".npy version ", version, " is not supported");
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &rest[2], length_bytes);
  rest.remove_prefix(2 + length_bytes);
  if (rest.size() < length) return truncated;

  ASSIGN_OR_RETURN(const Header header, ParseHeader(rest.substr(0, length), expected));
  TensorType type = {header.descr.dtype, header.shape};
  if (header.descr.width) type.shape.push_back(*header.descr.width);
  ASSIGN_OR_RETURN(Tensor tensor, TensorFromBytes(type, {rest.substr(length), file.owner}));
  if (header.descr.big_endian) {
    ASSIGN_OR_RETURN(tensor, tensor.Clone());
    const int64_t size = SizeOf(PartOf(tensor.dtype()));
    char* data = tensor.data<char>();
    for (int64_t i = 0; i < tensor.bytes(); i += size) std::reverse(data + i, data + i + size);
  }
  if (header.descr.width) {
    ASSIGN_OR_RETURN(tensor, UnpadStrings(tensor));
  }
  if (!header.fortran_order) return tensor;
  Shape reversal(tensor.rank());
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  return tensor.Reshape(Permute(tensor.shape(), reversal)).Transpose(reversal).Dense();
}

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path, std::optional<DType> expected) {
  const absl::StatusOr<Bytes> file = MapFile(path);
  absl::StatusOr<Tensor> tensor = file.ok() ? ParseNpy(*file, expected) : file.status();
  RETURN_IF_ERROR(Within(path.string(), tensor.status()));
  return tensor;
}

absl::StatusOr<StagedFile> StageNpy(const Tensor& tensor, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Tensor dense, tensor.Dense());
  std::string code = IsNarrow(dense.dtype()) ? "V1" : NumpyCode(dense.dtype());
  if (dense.dtype() == DType::kString) {
    ASSIGN_OR_RETURN(dense, PadStrings(dense), Within(path.string(), _));
    code = absl::StrCat("U", dense.shape().back());
  }
  std::string header =
      absl::StrCat("{'descr': '", SizeOf(dense.dtype()) == 1 ? "|" : "<", code,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                   tensor.rank() == 1 ? "," : "", "), }");
  // The magic, four bytes of version and length, and the header with its newline fill whole lines
  // of 64 bytes.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  return StagedFile::Write(path, {kMagic, version_and_length, header, BytesOf(dense)});
}

}  // namespace plait
