// The bytes that a strided tensor spans.

#ifndef PLAIT_API_EXTENT_H_
#define PLAIT_API_EXTENT_H_

#include "tensor/tensor.h"

namespace plait {

// A valid type has fewer than 2^63 bytes, so no strides can overflow these.
struct ByteExtent {
  __int128 begin, end;
};

// For a valid type that has elements, of which [0, 0, ...] is at `origin`.
inline ByteExtent ExtentFrom(__int128 origin, const TensorType& type, Dims strides) {
  const int64_t width = SizeOf(type.dtype);
  ByteExtent extent = {origin, origin + width};
  for (int axis = 0; axis < type.rank(); ++axis) {
    const __int128 reach = __int128{strides[axis]} * (type.shape[axis] - 1) * width;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

}  // namespace plait

#endif  // PLAIT_API_EXTENT_H_
