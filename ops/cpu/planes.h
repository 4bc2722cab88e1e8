// Sees tensors of any rank as a stack of matrices, since that is what the vector loops take.

#ifndef PLAIT_OPS_CPU_PLANES_H_
#define PLAIT_OPS_CPU_PLANES_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/cpu/simd.h"
#include "ops/cpu/work.h"
#include "tensor/shape.h"

namespace plait::cpu {

// Several operands over one shape. The last axis gives the columns. The others are merged as far as
// the strides allow; the last of those gives the rows, and the rest number the planes.
class Planes {
 public:
  // Each operand has a stride for every axis of `shape`. If there is a `per_plane` operand, it is
  // the same for all the rows of a plane.
  Planes(Shape shape, std::vector<Strides> strides, int per_plane = -1);

  int64_t planes() const { return planes_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int operands() const { return static_cast<int>(operands_.size()); }
  int64_t row_stride(int operand) const { return operands_[operand].row_stride; }
  int64_t column_stride(int operand) const { return operands_[operand].column_stride; }

  int64_t Offset(int operand, int64_t plane) const {
    if (plane == 0) return 0;
    const int64_t* strides = &plane_strides_[operand * stack_.size()];
    int64_t offset = 0;
    for (size_t axis = stack_.size(); --axis > 0; plane /= stack_[axis]) {
      offset += plane % stack_[axis] * strides[axis];
    }
    return offset + plane * strides[0];
  }

  // One plane of the operand that begins at `base`.
  template <typename T>
  Matrix<T> Of(int operand, T* base, int64_t plane) const {
    return {base + Offset(operand, plane), row_stride(operand), column_stride(operand)};
  }

  // Calls `body(plane, rows)` for part `part` of all the rows of all the planes.
  template <typename Body>
  void ForEachInShare(int part, int parts, Body body) const {
    const Range share = Share(planes_ * rows_, part, parts);
    int64_t plane = share.begin < rows_ ? 0 : share.begin / rows_;
    for (int64_t row = share.begin; row < share.end; row = ++plane * rows_) {
      body(plane, Range{row - plane * rows_, std::min(rows_, share.end - plane * rows_)});
    }
  }

  // Calls `body(plane, rows, columns)` for part `part` of all the elements. A few long rows are cut
  // across.
  template <typename Body>
  void ForEachBlockInShare(int part, int parts, Body body) const {
    const int across = planes_ * rows_ < 8 * parts && columns_ > 64 * parts ? parts : 1;
    const Range columns = Share(columns_, part, across, kLineWords);
    ForEachInShare(part, across > 1 ? 1 : parts,
                   [&](int64_t plane, Range rows) { body(plane, rows, columns); });
  }

 private:
  struct Operand {
    int64_t row_stride, column_stride;
  };

  int64_t planes_ = 1;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  absl::InlinedVector<Operand, 4> operands_;
  std::vector<int64_t> stack_;          // The sizes of the axes that number the planes.
  std::vector<int64_t> plane_strides_;  // By operand, then by axis of `stack_`.
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PLANES_H_
