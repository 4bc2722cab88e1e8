// Makes tensors of the elements that files hold.
//
// Each function validates `type`, and checks the amount of data against it before allocating. The
// result is dense, and its bools are 0 or 1.

#ifndef PLAIT_FORMATS_ELEMENTS_H_
#define PLAIT_FORMATS_ELEMENTS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/mapped_file.h"
#include "tensor/tensor.h"

namespace plait {

// From little-endian, row-major bytes, which it shares if they have an owner and are fit for use.
absl::StatusOr<Tensor> TensorFromBytes(TensorType type, const Bytes& bytes);

// For an integer type or bool. Refuses a value that the type cannot hold.
absl::StatusOr<Tensor> TensorFromInts(TensorType type, absl::Span<const int64_t> values);

// For a float type. Rounds to nearest, but refuses to round a finite value to infinity.
absl::StatusOr<Tensor> TensorFromFloats(TensorType type, absl::Span<const float> values);

absl::Status CheckElementCount(const TensorType& type, size_t count);

// A copy of `values`, which must have the size and the encoding of the elements of `type`.
template <typename T>
absl::StatusOr<Tensor> TensorFromArray(TensorType type, absl::Span<const T> values) {
  if (absl::Status status = CheckElementCount(type, values.size()); !status.ok()) return status;
  return TensorFromBytes(
      std::move(type), {{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}});
}

// The bytes of a dense host tensor.
inline std::string_view BytesOf(const Tensor& tensor) {
  return {tensor.data<const char>(), static_cast<size_t>(tensor.bytes())};
}

}  // namespace plait

#endif  // PLAIT_FORMATS_ELEMENTS_H_
