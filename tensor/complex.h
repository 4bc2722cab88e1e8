// The complex types. An element is a real part and then an imaginary one.

#ifndef PLAIT_TENSOR_COMPLEX_H_
#define PLAIT_TENSOR_COMPLEX_H_

#include "tensor/tensor.h"

namespace plait {

constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

// The dtype of each part. Any other than a complex one is its own.
constexpr DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// A view of a dense tensor as the vector of its elements' parts.
inline Tensor PartsOf(const Tensor& tensor) {
  const DType part = PartOf(tensor.dtype());
  return {{part, {tensor.bytes() / SizeOf(part)}}, {1}, tensor.buffer(), tensor.offset()};
}

}  // namespace plait

#endif  // PLAIT_TENSOR_COMPLEX_H_
