// The values of the narrow types: the floats of 8 bits or fewer, and the integers of fewer.

#ifndef PLAIT_TENSOR_NARROW_H_
#define PLAIT_TENSOR_NARROW_H_

#include <cstdint>

#include "tensor/dtype.h"

namespace plait {

constexpr bool IsNarrowInteger(DType dtype) {
  return dtype == DType::kUint4 || dtype == DType::kInt4 || dtype == DType::kUint2 ||
         dtype == DType::kInt2;
}
constexpr bool IsNarrowFloat(DType dtype) { return IsNarrow(dtype) && !IsNarrowInteger(dtype); }

// The bits that an element of any dtype takes in a file that packs them.
int BitsOf(DType dtype);

// Cast's attributes `saturate` and `round_mode`.
struct Narrowing {
  enum class Mode : uint8_t { kUp, kDown, kNearest };

  // Whether what is too large for a float becomes its largest value, or else infinity or NaN.
  // f4e2m1 has neither, and always saturates.
  bool saturate = true;
  // For f8e8m0. The other floats round to nearest, with ties to even.
  Mode mode = Mode::kUp;
};

// Exact. It ignores the bits of `element` that the narrow `dtype` does not use.
double FromNarrow(DType dtype, uint8_t element);

// As ONNX's Cast. For an integer type it truncates and then wraps, with 0 for what is not finite.
// f8e8m0 takes the magnitude, and f4e2m1 takes NaN as -0.
uint8_t ToNarrow(DType dtype, double value, Narrowing narrowing = {});

// The least and the greatest finite value of a narrow type.
struct NarrowRange {
  double lowest;
  double highest;
};
NarrowRange RangeOf(DType dtype);

}  // namespace plait

#endif  // PLAIT_TENSOR_NARROW_H_
