#include "tools/summary.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"
#include "tensor/strings.h"

namespace plait {
namespace {

constexpr int64_t kMostShownInFull = 24;
constexpr int64_t kShownOfMany = 6;

std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return Quoted(tensor.data<std::string_view>()[index]);
  if (IsComplex(tensor.dtype())) {
    const std::string imaginary = FormatElement(PartsOf(tensor), 2 * index + 1);
    return absl::StrCat(FormatElement(PartsOf(tensor), 2 * index),
                        imaginary.starts_with('-') ? "" : "+", imaginary, "j");
  }
  if (IsNarrow(tensor.dtype())) {
    return absl::StrCat(FromNarrow(tensor.dtype(), tensor.data<uint8_t>()[index]));
  }
  return Visit(tensor.dtype(), [&]<typename T>() -> std::string {
    const T value = tensor.data<T>()[index];
    if constexpr (std::is_same_v<T, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      return absl::StrCat(+value);
    } else {
      return absl::StrCat(static_cast<double>(value));
    }
  });
}

// The block of shape `shape` that is number `block` of its size in the tensor, as nested lists.
std::string FormatNested(const Tensor& tensor, Dims shape, int64_t block) {
  if (shape.empty()) return FormatElement(tensor, block);
  std::string text = "[";
  for (int64_t i = 0; i < shape[0]; ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ",
                    FormatNested(tensor, shape.subspan(1), block * shape[0] + i));
  }
  return text + "]";
}

struct Statistics {
  int64_t least = -1;  // Indices, since a double cannot hold every integer.
  int64_t greatest = -1;
  int64_t nans = 0;
  double sum = 0;
};

template <typename Reader>
Statistics Measure(int64_t count, Reader at) {
  Statistics result;
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<double>(at(i));
    if (std::isnan(value)) {
      ++result.nans;
      continue;
    }
    result.sum += value;
    if (result.least < 0 || at(i) < at(result.least)) result.least = i;
    if (result.greatest < 0 || at(i) > at(result.greatest)) result.greatest = i;
  }
  return result;
}

Statistics Measure(const Tensor& tensor) {
  if (IsNarrow(tensor.dtype())) {
    return Measure(tensor.elements(), [&](int64_t i) {
      return FromNarrow(tensor.dtype(), tensor.data<uint8_t>()[i]);
    });
  }
  return Visit(tensor.dtype(), [&]<typename T>() {
    return Measure(tensor.elements(), [&](int64_t i) { return tensor.data<T>()[i]; });
  });
}

std::string SummarizeItems(absl::Span<const Tensor> items) {
  std::string text = absl::StrCat("sequence of ", items.size());
  for (int64_t i = 0; i < std::min(std::ssize(items), kShownOfMany); ++i) {
    absl::StrAppend(&text, "\n  ", i, ": ", Summarize(items[i]));
  }
  return std::ssize(items) > kShownOfMany ? text + "\n  ..." : text;
}

}  // namespace

std::string Summarize(const Tensor& tensor) {
  if (IsAbsent(tensor)) return "absent";
  if (IsSequence(tensor)) return SummarizeItems(ItemsOf(tensor));
  if (IsSparse(tensor)) {
    const SparseTensor& sparse = AsSparse(tensor);
    return absl::StrCat(sparse.TypeString(), " with the values ", Summarize(sparse.values));
  }
  std::string text = tensor.type().ToString() + " = ";
  const int64_t count = tensor.elements();
  if (count == 0) return text + "[]";
  if (count <= kMostShownInFull) return text + FormatNested(tensor, tensor.shape(), 0);

  for (int64_t i = 0; i < kShownOfMany; ++i) absl::StrAppend(&text, FormatElement(tensor, i), ", ");
  if (!IsPlain(tensor.dtype()) && !IsNarrow(tensor.dtype())) return text + "...";
  text += "...\n  ";
  const auto [least, greatest, nans, sum] = Measure(tensor);
  if (nans == count) return text + "all NaN";
  absl::StrAppend(&text, "min ", FormatElement(tensor, least), ", max ",
                  FormatElement(tensor, greatest), ", mean ",
                  sum / static_cast<double>(count - nans));
  if (nans > 0) absl::StrAppend(&text, ", apart from ", nans, " NaN");
  return text;
}

}  // namespace plait
