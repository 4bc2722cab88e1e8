// Shapes, strides and the types of tensors.

#ifndef PLAIT_TENSOR_SHAPE_H_
#define PLAIT_TENSOR_SHAPE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tensor/dtype.h"

namespace plait {

// One number per axis, outermost first. Strides count elements, and may be zero or negative.
using Shape = absl::InlinedVector<int64_t, 5>;
using Strides = Shape;
using Dims = absl::Span<const int64_t>;

inline constexpr int kMaxRank = 32;

inline int64_t NumElements(Dims shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

Strides RowMajorStrides(Dims shape);

// How many parts of `part` it takes to hold `size`.
inline int64_t DivideUp(int64_t size, int64_t part) { return (size + part - 1) / part; }

// The shape that NumPy's rules broadcast both to, if there is one.
std::optional<Shape> BroadcastShapes(Dims a, Dims b);

// Strides that read a tensor of `shape` and `strides` as one of the broadcast shape `target`.
Strides BroadcastStrides(Dims shape, Dims strides, Dims target);

// The strides that read a dense tensor of `shape` as one of `target`.
inline Strides StridesOver(Dims target, Dims shape) {
  return BroadcastStrides(shape, RowMajorStrides(shape), target);
}

// `result[i] = values[permutation[i]]`, as Transpose has it.
Shape Permute(Dims values, Dims permutation);
Shape InversePermutation(Dims permutation);

// Drops axes of size 1, and merges neighbours that every one of `strides` steps through evenly.
// The elements are visited in the same order afterwards.
void CollapseAxes(Shape& shape, absl::Span<Strides> strides);

// "[8,128]".
std::string ToString(Dims shape);

struct TensorType {
  // Refuses a negative size, a rank above kMaxRank, and sizes whose product could overflow. Nothing
  // else here may be used on a type from outside until this has passed.
  absl::Status Validate() const;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return NumElements(shape); }
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // "f32[8,128]".
  std::string ToString() const;
  friend bool operator==(const TensorType&, const TensorType&) = default;

  DType dtype = DType::kFloat32;
  Shape shape;
};

}  // namespace plait

#endif  // PLAIT_TENSOR_SHAPE_H_
