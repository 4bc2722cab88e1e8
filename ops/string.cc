// Ops on strings.

#include <locale.h>  // NOLINT(modernize-deprecated-headers): <clocale> lacks locale_t.
#include <wctype.h>  // NOLINT(modernize-deprecated-headers)

#include <algorithm>
#include <cerrno>
#include <limits>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "device/cpu/cpu_platform.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "re2/re2.h"
#include "tensor/strings.h"

namespace plait {
namespace {

using Pieces = std::pmr::vector<std::string_view>;

int64_t CharactersOf(const Tensor& strings) {
  int64_t count = 0;
  for (std::string_view text : strings.span<const std::string_view>()) count += std::ssize(text);
  return count;
}

absl::StatusOr<std::vector<Tensor>> EvaluateStringConcat(const OpContext& op) {
  RETURN_IF_ERROR(CheckDTypes(op, kStrings));
  const std::optional<Shape> shape = BroadcastShapes(op.shape(0), op.shape(1));
  if (!shape) return Invalid("shapes do not broadcast: ", op.Describe(0), ", ", op.Describe(1));
  RETURN_IF_ERROR((TensorType{DType::kString, *shape}.Validate()));
  ASSIGN_OR_RETURN(const Tensor heads, op.constant(0)->Broadcast(*shape).Dense());
  ASSIGN_OR_RETURN(const Tensor tails, op.constant(1)->Broadcast(*shape).Dense());
  // The characters are put together, and then copied to the result.
  RETURN_IF_ERROR(CheckHostRoom(2 * (CharactersOf(heads) + CharactersOf(tails))));
  const auto append = [&](int64_t i, std::string& text) {
    absl::StrAppend(&text, heads.data<std::string_view>()[i], tails.data<std::string_view>()[i]);
  };
  ASSIGN_OR_RETURN(const Tensor joined, MakeStrings(*shape, append));
  return std::vector{joined};
}

void SplitAtSpaces(std::string_view text, int most_splits, Pieces& words) {
  for (text = absl::StripAsciiWhitespace(text); !text.empty();) {
    const bool last = std::ssize(words) == most_splits;
    words.emplace_back(text.begin(),
                       last ? text.end() : std::ranges::find_if(text, absl::ascii_isspace));
    text = absl::StripLeadingAsciiWhitespace(text.substr(words.back().size()));
  }
}

absl::StatusOr<std::vector<Tensor>> EvaluateStringSplit(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kStrings));
  const std::string& delimiter = op.attrs.String("delimiter");
  const auto most_splits = static_cast<int>(
      std::min<uint64_t>(op.attrs.Int("maxsplit"), std::numeric_limits<int>::max()));
  ASSIGN_OR_RETURN(const Tensor counts, Tensor::Allocate({DType::kInt64, op.shape(0)}));
  std::pmr::vector<Pieces> rows(ChargedMemory());
  int64_t width = 0;
  for (int64_t i = 0; std::string_view text : op.constant(0)->span<const std::string_view>()) {
    Pieces& row = rows.emplace_back();
    if (delimiter.empty()) {
      SplitAtSpaces(text, most_splits, row);
    } else {
      for (std::string_view piece : absl::StrSplit(text, absl::MaxSplits(delimiter, most_splits)))
        row.push_back(piece);
    }
    counts.data<int64_t>()[i++] = std::ssize(rows.back());
    width = std::max(width, std::ssize(rows.back()));
  }
  Shape shape = op.shape(0);
  shape.push_back(width);
  const auto append = [&](int64_t i, std::string& text) {
    if (i % width < std::ssize(rows[i / width])) text += rows[i / width][i % width];
  };
  ASSIGN_OR_RETURN(const Tensor pieces, MakeStrings(std::move(shape), append));
  return std::vector{pieces, counts};
}

// Unicode's mappings of one character to another, whatever the locale of the process.
class LetterCase {
 public:
  static absl::StatusOr<LetterCase> Open() {
    const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (locale == nullptr) return absl::ErrnoToStatus(errno, "cannot open the locale C.UTF-8");
    return LetterCase(locale);
  }

  absl::StatusOr<std::string> Change(std::string_view text, std::string_view action) const {
    if (action == "NONE") return std::string(text);
    const auto map = action == "LOWER" ? towlower_l : towupper_l;
    ASSIGN_OR_RETURN(std::u32string characters, DecodeUtf8(text));
    for (char32_t& character : characters) character = map(character, locale_.get());
    return EncodeUtf8(characters);
  }

 private:
  explicit LetterCase(locale_t locale) : locale_(locale, freelocale) {}

  std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> locale_;
};

absl::Status CheckNormalizer(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kStrings));
  RETURN_IF_ERROR(CheckChoice(op.attrs, "case_change_action", {"LOWER", "UPPER", "NONE"}));
  const int rank = op.type(0).rank();
  if (rank != 1 && (rank != 2 || op.shape(0)[0] != 1)) {
    return Invalid("expected the shape [C] or [1,C], but ", op.Describe(0));
  }
  const std::string_view locale = op.attrs.String("locale");
  const std::string_view language = locale.substr(0, locale.find_first_of("_-.@"));
  if (language == "tr" || language == "az") {
    return Unsupported("locale \"", locale, "\" is not supported: it has its own rules for case");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> EvaluateStringNormalizer(const OpContext& op) {
  RETURN_IF_ERROR(CheckNormalizer(op));
  ASSIGN_OR_RETURN(const LetterCase letters, LetterCase::Open());
  const Strings& listed = op.attrs.StringList("stopwords");
  const std::string_view folding =
      op.attrs.Int("is_case_sensitive") != 0 || listed.empty() ? "NONE" : "LOWER";
  std::unordered_set<std::string> stopwords;
  for (const std::string& word : listed) {
    ASSIGN_OR_RETURN(std::string folded, letters.Change(word, folding));
    stopwords.insert(std::move(folded));
  }
  // For each word as a string of its own, and for four bytes a character while its case changes.
  RETURN_IF_ERROR(CheckHostRoom(32 * op.type(0).elements() + 10 * CharactersOf(*op.constant(0))));
  Strings kept;
  for (std::string_view word : op.constant(0)->span<const std::string_view>()) {
    ASSIGN_OR_RETURN(const std::string folded, letters.Change(word, folding));
    if (stopwords.contains(folded)) continue;
    ASSIGN_OR_RETURN(kept.emplace_back(),
                     letters.Change(word, op.attrs.String("case_change_action")));
  }
  if (kept.empty()) kept.emplace_back();
  Shape shape = op.shape(0);
  shape.back() = std::ssize(kept);
  ASSIGN_OR_RETURN(const Tensor words,
                   MakeStrings(shape, [&](int64_t i, std::string& text) { text += kept[i]; }));
  return std::vector{words};
}

absl::StatusOr<Types> InferRegexFullMatch(const OpContext& op) {
  RETURN_IF_ERROR(CheckDType(op, 0, kStrings));
  const RE2 pattern(op.attrs.String("pattern"), RE2::Quiet);
  if (!pattern.ok()) return Invalid("bad pattern: ", pattern.error());
  return Types{{DType::kBool, op.shape(0)}};
}

// The pool must divide into the n-grams that `ngram_counts` and `ngram_indexes` describe.
absl::Status CheckNgramPool(const Attributes& attrs, int64_t pool_size) {
  const Ints& starts = attrs.IntList("ngram_counts");
  int64_t ngrams = 0;
  for (int64_t n = std::ssize(starts), end = pool_size; n > 0; end = starts[--n]) {
    const int64_t start = starts[n - 1];
    if (start < 0 || start > end || (end - start) % n != 0) {
      return Invalid("ngram_counts ", ToString(starts), " does not divide a pool of ", pool_size,
                     " into ", n, "-grams");
    }
    ngrams += (end - start) / n;
  }
  const int64_t indexes = std::ssize(attrs.IntList("ngram_indexes"));
  if (ngrams > 0 && ngrams == indexes) return absl::OkStatus();
  return Invalid("expected some n-grams and an index for each, but the pool has ", ngrams,
                 " and ngram_indexes has ", indexes);
}

absl::StatusOr<Types> InferTfIdfVectorizer(const OpContext& op) {
  const Attributes& attrs = op.attrs;
  RETURN_IF_ERROR(CheckChoice(attrs, "mode", {"TF", "IDF", "TFIDF"}));
  const int64_t words = std::ssize(attrs.StringList("pool_strings"));
  const int64_t numbers = std::ssize(attrs.IntList("pool_int64s"));
  if (words > 0 && numbers > 0) return Invalid("it has both pool_strings and pool_int64s");
  RETURN_IF_ERROR(CheckNgramPool(attrs, words + numbers));
  RETURN_IF_ERROR(CheckDType(op, 0, words > 0 ? kStrings : kIndices));
  if (op.type(0).rank() != 1 && op.type(0).rank() != 2) {
    return Invalid("expected rank 1 or 2, but ", op.Describe(0));
  }
  if (attrs.Int("min_gram_length") < 1 || attrs.Int("max_skip_count") < 0 ||
      attrs.Int("min_gram_length") > attrs.Int("max_gram_length")) {
    return Invalid("expected 1 <= min_gram_length <= max_gram_length, and max_skip_count >= 0");
  }
  const Ints& columns = attrs.IntList("ngram_indexes");
  const auto [least, most] = std::ranges::minmax(columns);
  if (least < 0 || most == std::numeric_limits<int64_t>::max()) {
    return Invalid("ngram_indexes run from ", least, " to ", most, ", which is out of range");
  }
  if (const size_t weights = attrs.FloatList("weights").size();
      weights > 0 && weights != columns.size()) {
    return Invalid("there are ", weights, " weights for ", columns.size(), " n-grams");
  }
  Shape shape = op.shape(0);
  shape.back() = most + 1;
  return Types{{DType::kFloat32, std::move(shape)}};
}

}  // namespace

void RegisterStringOps(std::vector<OpDef>& ops) {
  ops.push_back(
      {.name = "StringConcat", .inputs = {2}, .any_dtype = true, .evaluate = EvaluateStringConcat});
  ops.push_back({.name = "StringSplit",
                 .outputs = {2},
                 .attrs = {{"delimiter", ""}, {"maxsplit", -1}},
                 .any_dtype = true,
                 .evaluate = EvaluateStringSplit});
  ops.push_back({.name = "StringNormalizer",
                 .attrs = {{"case_change_action", "NONE"},
                           {"is_case_sensitive", 0},
                           {"locale", ""},
                           {"stopwords", Strings()}},
                 .any_dtype = true,
                 .evaluate = EvaluateStringNormalizer});
  ops.push_back({.name = "RegexFullMatch",
                 .attrs = {{"pattern", ""}},
                 .any_dtype = true,
                 .infer = InferRegexFullMatch});
  ops.push_back({.name = "TfIdfVectorizer",
                 .attrs = {{"max_gram_length", 0},
                           {"max_skip_count", 0},
                           {"min_gram_length", 0},
                           {"mode", ""},
                           {"ngram_counts", Ints()},
                           {"ngram_indexes", Ints()},
                           {"pool_int64s", Ints()},
                           {"pool_strings", Strings()},
                           {"weights", Floats()}},
                 .required_attrs = {"max_gram_length", "max_skip_count", "min_gram_length", "mode",
                                    "ngram_counts", "ngram_indexes"},
                 .any_dtype = true,
                 .infer = InferTfIdfVectorizer});
}

}  // namespace plait
