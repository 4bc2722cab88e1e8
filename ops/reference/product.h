// The matrix product behind MatMul and Conv. Each result is summed in the order of its terms.

#ifndef PLAIT_OPS_REFERENCE_PRODUCT_H_
#define PLAIT_OPS_REFERENCE_PRODUCT_H_

#include <algorithm>
#include <cstdint>

#include "ops/reference/view.h"

namespace plait::reference {

// Element [row, column] is number `first + row * row_stride + column` of the view.
template <typename C>
struct Matrix {
  void Read(int64_t row, int64_t column, int64_t count, Chunk<C>& values) const {
    view.Read(data, first + row * row_stride + column, count, values.data());
  }

  const View<C>& view;
  const void* data;
  int64_t first, row_stride;
};

// Multiplies `a`, of `rows` by `depth`, with `b`, of `depth` by at most kChunk `columns`, and calls
// `emit(row, sums)` for each row of the result.
template <typename C, typename Emit>
void Multiply(Matrix<C> a, Matrix<C> b, int64_t rows, int64_t depth, int64_t columns, Emit emit) {
  constexpr int64_t kBand = 16;  // Rows of `a` that share each widened row of `b`.
  constexpr int64_t kGroup = 4;  // A fixed trip count, so that the compiler uses vectors.
  for (int64_t top = 0; top < rows; top += kBand) {
    const int64_t band = std::min(kBand, rows - top);
    Chunk<C> sums[kBand];
    std::fill_n(sums, band, Chunk<C>{});
    ForEachChunk(depth, [&](int64_t first, int64_t count) {
      Chunk<C> left[kBand];
      Chunk<C> right{};
      for (int64_t i = 0; i < band; ++i) a.Read(top + i, first, count, left[i]);
      for (int64_t k = 0; k < count; ++k) {
        b.Read(first + k, 0, columns, right);
        for (int64_t i = 0; i < band; ++i) {
          const C factor = left[i][k];
          for (int64_t j = 0; j < columns; j += kGroup) {
            for (int64_t u = 0; u < kGroup; ++u) sums[i][j + u] += factor * right[j + u];
          }
        }
      }
    });
    for (int64_t i = 0; i < band; ++i) emit(top + i, sums[i]);
  }
}

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_PRODUCT_H_
