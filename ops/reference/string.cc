#include <algorithm>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/hash/hash.h"
#include "ops/reference/families.h"
#include "re2/re2.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateRegexFullMatch(const OpContext& op) {
  return MakeKernel({}, [pattern = std::make_unique<RE2>(op.attrs.String("pattern"), RE2::Quiet),
                         count = op.output().elements()](const KernelArgs& args) {
    const auto* texts = args.input<std::string_view>(0);
    std::transform(texts, texts + count, args.output<bool>(),
                   [&](std::string_view text) { return RE2::FullMatch(text, *pattern); });
  });
}

// The input's elements are `Element`s, which it looks up as `Token`s in a trie of the n-grams.
template <typename Element, typename Token>
class TfIdfKernel final : public Kernel {
 public:
  // `pool` is one of the op's attributes.
  template <typename Pool>
  TfIdfKernel(const OpContext& op, const Pool& pool)
      : Kernel({}),
        attrs_(op.attrs),
        length_(op.shape(0).back()),
        width_(op.output().shape.back()),
        rows_(op.output().elements() / width_),
        longest_step_(std::min(attrs_.Int("max_skip_count"), length_) + 1),
        presence_only_(attrs_.String("mode") == "IDF") {
    const Floats& weights = attrs_.FloatList("weights");
    const bool weighted = !weights.empty() && attrs_.String("mode") != "TF";
    const Ints& starts = attrs_.IntList("ngram_counts");
    const Ints& columns = attrs_.IntList("ngram_indexes");
    int64_t ngram = 0;
    for (int64_t n = 1; n <= std::min(std::ssize(starts), attrs_.Int("max_gram_length")); ++n) {
      const int64_t end = n < std::ssize(starts) ? starts[n] : std::ssize(pool);
      for (int64_t first = starts[n - 1]; first < end; first += n, ++ngram) {
        if (n < attrs_.Int("min_gram_length")) continue;
        Prefix& whole = Add(absl::MakeSpan(&pool[first], n));
        whole.column = columns[ngram];
        if (weighted) whole.weight = weights[ngram];
      }
    }
  }

  absl::Status Run(const KernelArgs& args) const override {
    for (int64_t row = 0; row < rows_; ++row) {
      float* counts = args.output<float>() + row * width_;
      std::fill_n(counts, width_, 0.0F);
      for (int64_t step = 1; step <= longest_step_; ++step) {
        Count(args.input<Element>(0) + row * length_, step, counts);
      }
    }
    return absl::OkStatus();
  }

 private:
  // A prefix of some n-gram. The empty one is number 0.
  struct Prefix {
    int64_t number;
    int64_t column = -1;  // Where it is counted, if it is.
    float weight = 1;
  };

  template <typename Tokens>
  Prefix& Add(const Tokens& ngram) {
    Prefix* prefix = nullptr;
    for (const Token token : ngram) {
      const std::pair key(prefix != nullptr ? prefix->number : 0, token);
      prefix = &longer_.try_emplace(key, Prefix{std::ssize(longer_) + 1}).first->second;
    }
    return *prefix;
  }

  // Counts the n-grams whose tokens lie `step` apart. A single token counts only for a step of 1.
  void Count(const Element* tokens, int64_t step, float* counts) const {
    for (int64_t first = 0; first < length_; ++first) {
      int64_t prefix = 0;
      for (int64_t i = first; i < length_; i += step) {
        const auto found = longer_.find(std::pair<int64_t, Token>(prefix, tokens[i]));
        if (found == longer_.end()) break;
        const auto [number, column, weight] = found->second;
        prefix = number;
        if (column < 0 || (i == first && step > 1)) continue;
        counts[column] = weight + (presence_only_ ? 0 : counts[column]);
      }
    }
  }

  Attributes attrs_;  // Keeps the pool.
  int64_t length_, width_, rows_, longest_step_;
  bool presence_only_;
  std::unordered_map<std::pair<int64_t, Token>, Prefix, absl::Hash<std::pair<int64_t, Token>>>
      longer_;
};

std::unique_ptr<Kernel> CreateTfIdfVectorizer(const OpContext& op) {
  if (op.dtype(0) == DType::kString) {
    using Words = TfIdfKernel<std::string_view, std::string_view>;
    return std::make_unique<Words>(op, op.attrs.StringList("pool_strings"));
  }
  const Ints& pool = op.attrs.IntList("pool_int64s");
  if (op.dtype(0) == DType::kInt32)
    return std::make_unique<TfIdfKernel<int32_t, int64_t>>(op, pool);
  return std::make_unique<TfIdfKernel<int64_t, int64_t>>(op, pool);
}

}  // namespace

void RegisterStringKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"RegexFullMatch", CreateRegexFullMatch});
  kernels.push_back({"TfIdfVectorizer", CreateTfIdfVectorizer});
}

}  // namespace plait::reference
