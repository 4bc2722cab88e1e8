#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/elements.h"

namespace plait {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's code without the byte order, such as "f4".
std::string NumpyCode(DType dtype) {
  // The short names of the others begin with NumPy's letter for their kind.
  return absl::StrCat(dtype == DType::kBFloat16 ? "V" : Name(dtype).substr(0, 1), SizeOf(dtype));
}

absl::StatusOr<DType> ParseDescr(std::string_view descr) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (DType dtype : kPlainDTypes) {
    if (code == NumpyCode(dtype)) return dtype;
  }
  const std::string_view kind = code.starts_with('O')   ? " (pickled Python objects)"
                                : code.starts_with('U') ? " (strings)"
                                : code.starts_with('S') ? " (strings)"
                                : code.starts_with('c') ? " (complex numbers)"
                                                        : "";
  return Unsupported("dtype '", descr, "'", kind,
                     " is not supported: save an array of bools, integers or floats");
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
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

absl::StatusOr<Header> ParseHeader(std::string_view text) {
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
  ASSIGN_OR_RETURN(const DType dtype, ParseDescr(*descr));
  return Header{{dtype, *std::move(shape)}, descr->starts_with('>'), *fortran_order};
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(const Bytes& file) {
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

  ASSIGN_OR_RETURN(const Header header, ParseHeader(rest.substr(0, length)));
  ASSIGN_OR_RETURN(Tensor tensor, TensorFromBytes(header.type, {rest.substr(length), file.owner}));
  if (header.big_endian) {
    ASSIGN_OR_RETURN(tensor, tensor.Clone());
    const int64_t size = SizeOf(tensor.dtype());
    char* data = tensor.data<char>();
    for (int64_t i = 0; i < tensor.bytes(); i += size) std::reverse(data + i, data + i + size);
  }
  if (!header.fortran_order) return tensor;
  Shape reversal(tensor.rank());
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  return tensor.Reshape(Permute(tensor.shape(), reversal)).Transpose(reversal).Dense();
}

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  const absl::StatusOr<Bytes> file = MapFile(path);
  absl::StatusOr<Tensor> tensor = file.ok() ? ParseNpy(*file) : file.status();
  RETURN_IF_ERROR(Within(path.string(), tensor.status()));
  return tensor;
}

absl::StatusOr<StagedFile> StageNpy(const Tensor& tensor, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Tensor dense, tensor.Dense());
  std::string header =
      absl::StrCat("{'descr': '", SizeOf(dense.dtype()) == 1 ? "|" : "<", NumpyCode(dense.dtype()),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(dense.shape(), ", "),
                   dense.rank() == 1 ? "," : "", "), }");
  // The magic, four bytes of version and length, and the header with its newline fill whole lines
  // of 64 bytes.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  return StagedFile::Write(path, {kMagic, version_and_length, header, BytesOf(dense)});
}

}  // namespace plait
