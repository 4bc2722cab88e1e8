// Sparse tensors. Like a sequence, one travels as a `Tensor` whose dtype is a mark. Its shape is
// that of the dense tensor that it stands for, and may be far beyond the limit for one. It lives on
// the host and has no bytes of its own, so of the methods of `Tensor` only those that describe it,
// `Dense` and `Clone` may be used on it.
//
// It is a list of entries, in any order. Those at one position add up. Whatever its rank, it is
// indexed as a matrix: the last axis gives the column, and the others together give the row.

#ifndef PLAIT_TENSOR_SPARSE_H_
#define PLAIT_TENSOR_SPARSE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensor/tensor.h"

namespace plait {

// With kCoo, `rows` and `columns` have a number for each entry. With kCsr, `rows` has instead the
// first entry of each row and then the count of entries, and with kCsc `columns` is like that.
enum class SparseLayout : uint8_t { kCoo, kCsr, kCsc };

// Where the entries of a `height` by `width` matrix are. It owns nothing.
struct SparsePattern {
  // Calls `visitor(rows, columns)` with pointers of their real type.
  template <typename Visitor>
  decltype(auto) VisitIndices(Visitor visitor) const {
    if (index_type == DType::kInt64)
      return visitor(static_cast<const int64_t*>(rows), static_cast<const int64_t*>(columns));
    return visitor(static_cast<const int32_t*>(rows), static_cast<const int32_t*>(columns));
  }

  // Calls `visit(entry, row, column)` for each entry in turn.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    VisitIndices([&](const auto* r, const auto* c) {
      if (layout == SparseLayout::kCsr) {
        for (int64_t row = 0; row < height; ++row) {
          for (int64_t e = r[row]; e < r[row + 1]; ++e) visit(e, row, int64_t{c[e]});
        }
      } else if (layout == SparseLayout::kCsc) {
        for (int64_t column = 0; column < width; ++column) {
          for (int64_t e = c[column]; e < c[column + 1]; ++e) visit(e, int64_t{r[e]}, column);
        }
      } else {
        for (int64_t e = 0; e < count; ++e) visit(e, int64_t{r[e]}, int64_t{c[e]});
      }
    });
  }

  // Reads every index. Nothing else may use those from outside until this has passed.
  absl::Status Check() const;
  // The part of that which reads the offsets, if there are any.
  absl::Status CheckOffsets() const;

  // Writes the i64[count, rank] of each entry's position in a tensor of `shape`.
  void WriteCoordinates(Dims shape, int64_t* coordinates) const;
  // Writes the whole of a dense tensor. Only numbers and bools add up: of other entries at one
  // position, the last stays.
  void Spread(DType dtype, const void* values, void* dense) const;

  SparseLayout layout = SparseLayout::kCoo;
  DType index_type = DType::kInt64;
  int64_t height = 0, width = 0, count = 0;
  const void* rows = nullptr;
  const void* columns = nullptr;
};

struct SparseTensor {
  SparsePattern pattern() const;
  // "sparse f32[3,4]".
  std::string TypeString() const;

  Shape shape;
  SparseLayout layout = SparseLayout::kCoo;
  Tensor rows, columns;  // Dense vectors, both of i32 or both of i64.
  Tensor values;         // A dense vector.
};

inline bool IsSparse(const Tensor& value) { return value.dtype() == DType::kSparse; }
// Valid while `value` is.
const SparseTensor& AsSparse(const Tensor& value);

// Checks all but the elements of the indices, for `SparsePattern::Check` to do when they are used.
// The parts are shared, unless they have strides or their indices differ in type.
absl::StatusOr<Tensor> MakeSparse(SparseTensor parts);

// The parts as files and the C API have them. With `indptr` it is CSR. Otherwise `indices` are as
// in ONNX: [count, rank] coordinates, or [count] positions in row-major order.
struct SparseArrays {
  Tensor values;
  Tensor indices;
  std::optional<Tensor> indptr;
};

// Checks the elements of the indices too.
absl::StatusOr<Tensor> SparseFromArrays(Shape shape, const SparseArrays& arrays);
// Of each entry, as i64[count, rank].
absl::StatusOr<Tensor> CoordinatesOf(const SparseTensor& sparse);
// Anything but CSR gives those.
absl::StatusOr<SparseArrays> ArraysOf(const SparseTensor& sparse);

// The elements of a dense tensor of a plain dtype that are not zero, in row-major order. A matrix
// gives CSR, and any other COO.
absl::StatusOr<Tensor> SparseFromDense(const Tensor& dense);
absl::StatusOr<Tensor> DenseFromSparse(const SparseTensor& sparse);
// CSR of i64, with the columns of each row rising, and the entries at one position added up. The
// values have a plain dtype.
absl::StatusOr<SparseTensor> Canonical(const SparseTensor& sparse);

// At least one axis, no negative size, and at most 2^62 positions.
absl::Status CheckSparseShape(Dims shape);
inline int64_t HeightOf(Dims shape) { return NumElements(shape.first(shape.size() - 1)); }

// The type of the rows and columns that ONNX's `indices` come to: i32 if that can number them and
// the entries.
absl::StatusOr<TensorType> SplitIndexType(Dims shape, const TensorType& indices);
// Writes those, and refuses an index that is out of range.
absl::Status SplitIndices(Dims shape, const TensorType& type, const void* indices, void* rows,
                          void* columns);

// The largest dense tensor that a sparse one becomes without being asked to.
inline constexpr int64_t kMostImplicitDenseBytes = int64_t{1} << 30;
absl::Status CheckImplicitDense(DType dtype, Dims shape);

}  // namespace plait

#endif  // PLAIT_TENSOR_SPARSE_H_
