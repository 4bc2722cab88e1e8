#include "tools/summary.h"

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "absl/strings/str_cat.h"

namespace plait {
namespace {

constexpr int64_t kMostShownInFull = 24;
constexpr int64_t kShownOfMany = 6;

std::string FormatElement(const Tensor& tensor, int64_t index) {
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

Statistics Measure(const Tensor& tensor) {
  return Visit(tensor.dtype(), [&]<typename T>() {
    const absl::Span<const T> values = tensor.span<const T>();
    Statistics result;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const auto value = static_cast<double>(values[i]);
      if (std::isnan(value)) {
        ++result.nans;
        continue;
      }
      result.sum += value;
      if (result.least < 0 || values[i] < values[result.least]) result.least = i;
      if (result.greatest < 0 || values[i] > values[result.greatest]) result.greatest = i;
    }
    return result;
  });
}

}  // namespace

std::string Summarize(const Tensor& tensor) {
  std::string text = tensor.type().ToString() + " = ";
  const int64_t count = tensor.elements();
  if (count == 0) return text + "[]";
  if (count <= kMostShownInFull) return text + FormatNested(tensor, tensor.shape(), 0);

  for (int64_t i = 0; i < kShownOfMany; ++i) absl::StrAppend(&text, FormatElement(tensor, i), ", ");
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
