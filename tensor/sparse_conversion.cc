// Between the forms of a sparse tensor, and to and from a dense one.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "device/error.h"
#include "tensor/complex.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// Integers wrap, and bools are true if either is.
template <typename T>
T SumOfEntries(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

absl::StatusOr<Tensor> AllocateVector(DType dtype, int64_t length) {
  return Tensor::Allocate({dtype, {length}});
}

}  // namespace

void SparsePattern::WriteCoordinates(Dims shape, int64_t* coordinates) const {
  const int64_t rank = std::ssize(shape);
  ForEach([&](int64_t entry, int64_t row, int64_t column) {
    int64_t* position = coordinates + entry * rank;
    for (int64_t axis = rank - 2; axis > 0; row /= shape[axis--])
      position[axis] = row % shape[axis];
    position[0] = row;
    position[rank - 1] = column;
  });
}

void SparsePattern::Spread(DType dtype, const void* values, void* dense) const {
  const int64_t size = SizeOf(dtype);
  if (height * width == 0) return;
  std::memset(dense, 0, height * width * size);
  void (*put)(void* to, const void* from, int64_t bytes) =
      [](void* to, const void* from, int64_t bytes) { std::memcpy(to, from, bytes); };
  if (IsPlain(PartOf(dtype))) {
    Visit(PartOf(dtype), [&]<typename T>() {
      put = [](void* to, const void* from, int64_t bytes) {
        const auto* terms = static_cast<const T*>(from);
        auto* sums = static_cast<T*>(to);
        std::transform(terms, terms + bytes / sizeof(T), sums, sums, SumOfEntries<T>);
      };
    });
  }
  ForEach([&](int64_t entry, int64_t row, int64_t column) {
    put(static_cast<char*>(dense) + (row * width + column) * size,
        static_cast<const char*>(values) + entry * size, size);
  });
}

absl::StatusOr<Tensor> CoordinatesOf(const SparseTensor& sparse) {
  const Shape shape = {sparse.values.elements(), std::ssize(sparse.shape)};
  ASSIGN_OR_RETURN(Tensor coordinates, Tensor::Allocate({DType::kInt64, shape}));
  sparse.pattern().WriteCoordinates(sparse.shape, coordinates.data<int64_t>());
  return coordinates;
}

absl::StatusOr<SparseArrays> ArraysOf(const SparseTensor& sparse) {
  if (sparse.layout == SparseLayout::kCsr)
    return SparseArrays{sparse.values, sparse.columns, sparse.rows};
  ASSIGN_OR_RETURN(const Tensor coordinates, CoordinatesOf(sparse));
  return SparseArrays{sparse.values, coordinates};
}

absl::StatusOr<Tensor> DenseFromSparse(const SparseTensor& sparse) {
  ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate({sparse.values.dtype(), sparse.shape}));
  sparse.pattern().Spread(dense.dtype(), sparse.values.data(), dense.data());
  OwnCharacters({&dense, 1});
  return dense;
}

absl::StatusOr<Tensor> SparseFromDense(const Tensor& dense) {
  RETURN_IF_ERROR(CheckSparseShape(dense.shape()));
  const int64_t count = Visit(dense.dtype(), [&]<typename T>() {
    return dense.elements() - std::ranges::count(dense.span<const T>(), T(0));
  });
  const int64_t height = HeightOf(dense.shape()), width = dense.shape().back();
  const bool csr = dense.rank() == 2;
  SparseTensor sparse = {dense.shape(), csr ? SparseLayout::kCsr : SparseLayout::kCoo};
  ASSIGN_OR_RETURN(sparse.rows, Tensor::Zeros({DType::kInt64, {csr ? height + 1 : count}}));
  ASSIGN_OR_RETURN(sparse.columns, AllocateVector(DType::kInt64, count));
  ASSIGN_OR_RETURN(sparse.values, AllocateVector(dense.dtype(), count));
  Visit(dense.dtype(), [&]<typename T>() {
    const T* element = dense.data<const T>();
    for (int64_t row = 0, entry = 0; row < height && count > 0; ++row) {
      for (int64_t column = 0; column < width; ++column, ++element) {
        if (*element == T(0)) continue;
        if (!csr) sparse.rows.data<int64_t>()[entry] = row;
        sparse.columns.data<int64_t>()[entry] = column;
        sparse.values.data<T>()[entry++] = *element;
      }
      if (csr) sparse.rows.data<int64_t>()[row + 1] = entry;
    }
  });
  return MakeSparse(std::move(sparse));
}

absl::StatusOr<SparseTensor> Canonical(const SparseTensor& sparse) {
  const SparsePattern pattern = sparse.pattern();
  SparseTensor result = {sparse.shape, SparseLayout::kCsr};
  ASSIGN_OR_RETURN(result.rows, Tensor::Zeros({DType::kInt64, {pattern.height + 1}}));
  ASSIGN_OR_RETURN(result.columns, AllocateVector(DType::kInt64, pattern.count));
  ASSIGN_OR_RETURN(result.values, AllocateVector(sparse.values.dtype(), pattern.count));
  const absl::Span<int64_t> offsets = result.rows.span<int64_t>();
  pattern.ForEach([&](int64_t, int64_t row, int64_t) { ++offsets[row + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<std::pair<int64_t, int64_t>> listed(pattern.count);  // A column, and its entry.
  pattern.ForEach([&](int64_t entry, int64_t row, int64_t column) {
    listed[offsets[row]++] = {column, entry};
  });

  // Each offset has moved on to the end of its row.
  int64_t kept = 0;
  Visit(sparse.values.dtype(), [&]<typename T>() {
    T* values = result.values.data<T>();
    auto* columns = result.columns.data<int64_t>();
    for (int64_t row = 0, begin = 0; row < pattern.height; ++row) {
      const int64_t end = std::exchange(offsets[row], kept);
      std::sort(listed.begin() + begin, listed.begin() + end);
      for (; begin < end; ++begin) {
        const T value = sparse.values.data<const T>()[listed[begin].second];
        if (kept > offsets[row] && columns[kept - 1] == listed[begin].first) {
          values[kept - 1] = SumOfEntries(values[kept - 1], value);
        } else {
          columns[kept] = listed[begin].first;
          values[kept++] = value;
        }
      }
    }
  });
  offsets.back() = kept;
  result.columns = result.columns.Slice(0, 0, kept);
  result.values = result.values.Slice(0, 0, kept);
  return result;
}

}  // namespace plait
