// Numbers the elements of a strided view in row-major order, and finds where each one lies.

#ifndef PLAIT_OPS_REFERENCE_WALK_H_
#define PLAIT_OPS_REFERENCE_WALK_H_

#include <algorithm>
#include <cstdint>

#include "tensor/shape.h"

namespace plait::reference {

// Only making one allocates. Offsets and steps count elements.
class Walk {
 public:
  Walk(Dims shape, Dims strides);

  // A dense tensor, in its own order.
  static Walk Dense(Dims shape) { return {{NumElements(shape)}, {1}}; }
  // A dense tensor, read as one of the shape `target`.
  static Walk Broadcast(Dims shape, Dims target);
  // A dense tensor with `axes` moved to the back, so that each lane along them is consecutive.
  static Walk Lanes(Dims shape, Dims axes);

  int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = shape_.size() - 1; axis > 0; --axis) {
      offset += index % shape_[axis] * strides_[axis];
      index /= shape_[axis];
    }
    return offset + index * strides_[0];
  }

  // Covers `count` elements from number `first` with calls of `visit(done, n, offset, step)`: after
  // `done` of them come `n` that lie at `offset`, `offset + step`, ...
  template <typename Visitor>
  void ForEachRun(int64_t first, int64_t count, Visitor visit) const {
    if (shape_.size() == 1) return visit(0, count, first * strides_[0], strides_[0]);
    for (int64_t done = 0; done < count;) {
      const int64_t n = std::min(count - done, shape_.back() - (first + done) % shape_.back());
      visit(done, n, OffsetOf(first + done), strides_.back());
      done += n;
    }
  }

 private:
  Shape shape_;  // Never of rank 0.
  Strides strides_;
};

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_WALK_H_
