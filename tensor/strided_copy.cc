#include "tensor/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace plait {
namespace {

// Both views are dense along a row, and `columns.to` is the size of an element.
template <typename Axis>
void CopyRows(char* to, const char* from, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row) {
    std::memcpy(to + row * rows.to, from + row * rows.from, columns.size * columns.to);
  }
}

// Goes down strips of columns, so that a transposition reuses the cache lines that it touches.
template <int kElementSize, typename Axis>
void CopyElements(char* to, const char* from, Axis rows, Axis columns) {
  constexpr int64_t kStrip = 32;
  for (int64_t first = 0; first < columns.size; first += kStrip) {
    const int64_t last = std::min(first + kStrip, columns.size);
    for (int64_t row = 0; row < rows.size; ++row) {
      for (int64_t column = first; column < last; ++column) {
        std::memcpy(to + row * rows.to + column * columns.to,
                    from + row * rows.from + column * columns.from, kElementSize);
      }
    }
  }
}

}  // namespace

StridedCopy::StridedCopy(Dims shape, Dims to_strides, Dims from_strides, int64_t element_size) {
  Shape sizes(shape.begin(), shape.end());
  Strides strides[] = {{to_strides.begin(), to_strides.end()},
                       {from_strides.begin(), from_strides.end()}};
  CollapseAxes(sizes, absl::MakeSpan(strides));
  for (size_t i = 0; i < sizes.size(); ++i) {
    axes_.push_back({sizes[i], strides[0][i] * element_size, strides[1][i] * element_size});
  }
  if (NumElements(sizes) == 0) axes_ = {{0, 0, 0}, {0, 0, 0}};
  while (axes_.size() < 2) axes_.insert(axes_.begin(), {1, element_size, element_size});

  if (axes_.back().to == element_size && axes_.back().from == element_size) {
    copy_plane_ = CopyRows;
    return;
  }
  // The plane pairs the destination's innermost axis with the source's.
  const auto densest = std::min_element(axes_.begin(), axes_.end() - 1, [](Axis a, Axis b) {
    return std::abs(a.from) < std::abs(b.from);
  });
  std::rotate(densest, densest + 1, axes_.end() - 1);
  copy_plane_ = element_size == 1   ? CopyElements<1, Axis>
                : element_size == 2 ? CopyElements<2, Axis>
                : element_size == 4 ? CopyElements<4, Axis>
                : element_size == 8 ? CopyElements<8, Axis>
                                    : CopyElements<16, Axis>;
}

void StridedCopy::CopyPart(void* to, const void* from, int64_t part, int64_t parts) const {
  const size_t axis = axes_[0].size == 1 ? 1 : 0;
  const Axis split = axes_[axis];
  const int64_t first = split.size * part / parts;
  const int64_t count = split.size * (part + 1) / parts - first;
  if (count == 0) return;
  CopyAxes(static_cast<char*>(to) + first * split.to,
           static_cast<const char*>(from) + first * split.from, axis, count);
}

void StridedCopy::CopyAxes(char* to, const char* from, size_t axis, int64_t size) const {
  const Axis outer = {size, axes_[axis].to, axes_[axis].from};
  if (axis + 1 == axes_.size()) return copy_plane_(to, from, {1, 0, 0}, outer);
  if (axis + 2 == axes_.size()) return copy_plane_(to, from, outer, axes_.back());
  for (int64_t i = 0; i < size; ++i) {
    CopyAxes(to + i * outer.to, from + i * outer.from, axis + 1, axes_[axis + 1].size);
  }
}

}  // namespace plait
