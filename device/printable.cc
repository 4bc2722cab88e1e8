#include "device/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace plait {
namespace {

// How many bytes the printable character at the start of `text` has, or 0 if there is none.
size_t PrintableLength(std::string_view text) {
  const auto leading_ones = [](char byte) { return std::countl_one(static_cast<uint8_t>(byte)); };
  const size_t length = leading_ones(text[0]);
  if (length == 0) return absl::ascii_isprint(text[0]) ? 1 : 0;
  if (length == 1 || length > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = static_cast<uint8_t>(text[0]) & (0x7f >> length);
  for (char byte : text.substr(1, length - 1)) {
    if (leading_ones(byte) != 1) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // By length: anything less is a control character, or has a shorter form.
  constexpr uint32_t kLeast[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = 0xd800 <= code && code <= 0xdfff;
  return code < kLeast[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

}  // namespace

std::string EscapeBytes(std::string_view text, std::string_view prefix, std::string_view also) {
  std::string escaped;
  while (!text.empty()) {
    const size_t length = also.find(text[0]) == std::string_view::npos ? PrintableLength(text) : 0;
    if (length == 0) {
      const absl::Hex code(static_cast<uint8_t>(text[0]), absl::kZeroPad2);
      absl::StrAppend(&escaped, prefix, absl::AsciiStrToUpper(absl::StrCat(code)));
    }
    escaped += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

}  // namespace plait
