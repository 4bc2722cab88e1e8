// Makes tensors of the elements that files hold.
//
// Each function validates `type`, and checks the amount of data against it before allocating. The
// result is dense, and its bools are 0 or 1.

#ifndef PLAIT_FORMATS_ELEMENTS_H_
#define PLAIT_FORMATS_ELEMENTS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/mapped_file.h"
#include "tensor/strings.h"
#include "tensor/tensor.h"

namespace plait {

// From little-endian, row-major bytes, which it shares if they have an owner and are fit for use.
// Refuses strings.
absl::StatusOr<Tensor> TensorFromBytes(TensorType type, const Bytes& bytes);

// The same, except that elements of under 8 bits share bytes, the first in the lowest bits.
absl::StatusOr<Tensor> TensorFromPackedBytes(TensorType type, const Bytes& bytes);
int64_t PackedSizeOf(const TensorType& type);
// Of a dense host tensor of numbers, which must outlive the result.
Bytes PackedBytesOf(const Tensor& tensor);

// For an integer type or bool. Refuses a value that the type cannot hold.
absl::StatusOr<Tensor> TensorFromInts(TensorType type, absl::Span<const int64_t> values);

// For a float type. Rounds to nearest, but refuses what would become infinity or NaN.
absl::StatusOr<Tensor> TensorFromFloats(TensorType type, absl::Span<const float> values);

// There must be `parts` values for each element.
absl::Status CheckElementCount(const TensorType& type, size_t count, int parts = 1);

template <typename List>
absl::StatusOr<Tensor> TensorFromStrings(const Shape& shape, const List& strings) {
  RETURN_IF_ERROR(CheckElementCount({DType::kString, shape}, strings.size()));
  return MakeStrings(shape, [&](int64_t i, std::string& text) { text += strings[i]; });
}

// A copy of `values`, which must have the size and the encoding of the elements of `type`, or of
// their parts if they are complex.
template <typename T>
absl::StatusOr<Tensor> TensorFromArray(TensorType type, absl::Span<const T> values) {
  const int parts = static_cast<int>(SizeOf(type.dtype) / sizeof(T));
  RETURN_IF_ERROR(CheckElementCount(type, values.size(), parts));
  return TensorFromBytes(
      std::move(type), {{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}});
}

// The bytes of a dense host tensor.
inline std::string_view BytesOf(const Tensor& tensor) {
  return {tensor.data<const char>(), static_cast<size_t>(tensor.bytes())};
}

}  // namespace plait

#endif  // PLAIT_FORMATS_ELEMENTS_H_
