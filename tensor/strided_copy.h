// Copies elements between two strided views of host memory.

#ifndef PLAIT_TENSOR_STRIDED_COPY_H_
#define PLAIT_TENSOR_STRIDED_COPY_H_

#include <cstdint>

#include "tensor/shape.h"

namespace plait {

// Prepared once, then run any number of times, from any thread, with no allocation.
class StridedCopy {
 public:
  // Strides count elements of `element_size` bytes: 1, 2, 4 or 8.
  StridedCopy(Dims shape, Dims to_strides, Dims from_strides, int64_t element_size);

  // The pointers address element [0, 0, ...], and need no alignment.
  void operator()(void* to, const void* from) const { CopyPart(to, from, 0, 1); }

  // Copies part `part` of `parts`. The parts are disjoint, and together make the whole copy.
  void CopyPart(void* to, const void* from, int64_t part, int64_t parts) const;

 private:
  struct Axis {
    int64_t size, to, from;  // The strides are in bytes.
  };
  using PlaneCopy = void (*)(char* to, const char* from, Axis rows, Axis columns);

  void CopyAxes(char* to, const char* from, size_t axis, int64_t size) const;

  absl::InlinedVector<Axis, 4> axes_;  // At least two; `copy_plane_` does the last two.
  PlaneCopy copy_plane_;
};

}  // namespace plait

#endif  // PLAIT_TENSOR_STRIDED_COPY_H_
