#include "tensor/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace plait {

Strides RowMajorStrides(Dims shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::optional<Shape> BroadcastShapes(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    if (size == 1) size = b[i];
    if (size != b[i] && b[i] != 1) return std::nullopt;
  }
  return result;
}

Strides BroadcastStrides(Dims shape, Dims strides, Dims target) {
  Strides result(target.size(), 0);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) result[target.size() - shape.size() + i] = strides[i];
  }
  return result;
}

Shape Permute(Dims values, Dims permutation) {
  Shape result;
  for (int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Shape InversePermutation(Dims permutation) {
  Shape inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

void CollapseAxes(Shape& shape, absl::Span<Strides> strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    const auto even = [&](const Strides& s) { return s[kept - 1] == s[axis] * size; };
    if (kept > 0 && std::ranges::all_of(strides, even)) {
      shape[kept - 1] *= size;
    } else {
      shape[kept++] = size;
    }
    for (Strides& s : strides) s[kept - 1] = s[axis];
  }
  shape.resize(kept);
  for (Strides& s : strides) s.resize(kept);
}

std::string ToString(Dims shape) {
  constexpr size_t kMostShown = 256;  // A list that a program gives for a shape may be vast.
  return absl::StrCat("[", absl::StrJoin(shape.subspan(0, kMostShown), ","),
                      shape.size() > kMostShown ? ",...]" : "]");
}

absl::Status TensorType::Validate() const {
  if (rank() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", rank(), " is above the limit of ", kMaxRank));
  }
  // Far enough below 2^63 that sums of many sizes cannot overflow. Empty axes count as 1, since
  // strides are products of the others.
  constexpr int64_t kMaxBytes = int64_t{1} << 46;
  int64_t bound = SizeOf(dtype);
  for (int64_t size : shape) {
    if (size < 0) return absl::InvalidArgumentError(ToString() + " has a negative size");
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound) || bound > kMaxBytes) {
      return absl::InvalidArgumentError(ToString() + " is larger than the limit of 64 TiB");
    }
  }
  return absl::OkStatus();
}

std::string TensorType::ToString() const {
  return absl::StrCat(Name(dtype), plait::ToString(shape));
}

}  // namespace plait
