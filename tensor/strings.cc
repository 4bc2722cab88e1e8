#include "tensor/strings.h"

#include <algorithm>
#include <locale>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "device/error.h"

namespace plait {
namespace {

using Utf8Codec = std::codecvt<char32_t, char8_t, std::mbstate_t>;

const Utf8Codec& Utf8() { return std::use_facet<Utf8Codec>(std::locale::classic()); }

}  // namespace

absl::StatusOr<Tensor> MakeStrings(Shape shape,
                                   absl::FunctionRef<void(int64_t, std::string&)> append) {
  ASSIGN_OR_RETURN(const Tensor views, Tensor::Allocate({DType::kString, std::move(shape)}));
  // The characters move to buffers a batch at a time, so that too many of them are refused.
  constexpr size_t kBatchBytes = 64 << 10;
  const auto kept = std::make_shared<std::vector<Buffer>>(1, views.buffer());
  std::string characters;
  std::vector<size_t> ends;
  for (int64_t i = 0, count = views.elements(); i < count; characters.clear()) {
    std::string_view* text = views.data<std::string_view>() + i;
    for (ends = {0}; i < count && characters.size() < kBatchBytes; ++i) {
      append(i, characters);
      ends.push_back(characters.size());
    }
    ASSIGN_OR_RETURN(const Tensor batch,
                     Tensor::Allocate({DType::kUint8, {std::ssize(characters) + 1}}));
    std::ranges::copy(characters, batch.data<char>());
    for (size_t j = 1; j < ends.size(); ++j) {
      *text++ = {batch.data<char>() + ends[j - 1], ends[j] - ends[j - 1]};
    }
    kept->push_back(batch.buffer());
  }
  return Tensor::Wrap(views.type(), views.data(), kept);
}

absl::StatusOr<std::u32string> DecodeUtf8(std::string_view text) {
  std::u32string characters(text.size(), 0);
  const auto* from = reinterpret_cast<const char8_t*>(text.data());
  char32_t* to = characters.data();
  std::mbstate_t state{};
  if (Utf8().in(state, from, from + text.size(), from, to, to + text.size(), to) != Utf8Codec::ok) {
    return Invalid("\"", absl::CHexEscape(text.substr(0, 40)), "\" is not valid UTF-8");
  }
  characters.resize(to - characters.data());
  return characters;
}

absl::StatusOr<std::string> EncodeUtf8(std::u32string_view characters) {
  std::u8string text(4 * characters.size(), 0);
  const char32_t* from = characters.data();
  char8_t* to = text.data();
  std::mbstate_t state{};
  if (Utf8().out(state, from, from + characters.size(), from, to, to + text.size(), to) !=
      Utf8Codec::ok) {
    return Invalid("U+", absl::Hex(static_cast<uint32_t>(*from)), " is not a Unicode character");
  }
  return std::string(text.data(), to);
}

std::string Quoted(std::string_view text) {
  size_t kept = std::min<size_t>(text.size(), 40);
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  while (0 < kept && kept < text.size() && continues(text[kept])) --kept;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, kept)),
                      kept < text.size() ? "\"..." : "\"");
}

}  // namespace plait
