// How gathers and scatters read their indices, and check them.

#ifndef PLAIT_OPS_REFERENCE_INDICES_H_
#define PLAIT_OPS_REFERENCE_INDICES_H_

#include <cstdint>
#include <string>

#include "device/error.h"
#include "ops/kernel.h"

namespace plait::reference {

// An axis of the data that indices select from.
struct IndexedAxis {
  IndexedAxis(const TensorType& data, int axis)
      : axis(axis),
        size(data.shape[axis]),
        stride(NumElements(Dims(data.shape).subspan(axis + 1)) * SizeOf(data.dtype)) {}

  bool Contains(int64_t index) const { return -size <= index && index < size; }
  int64_t OffsetOf(int64_t index) const { return (index < 0 ? index + size : index) * stride; }

  absl::Status Refuse(int64_t index) const {
    const std::string range =
        size == 0 ? "is empty" : absl::StrCat("takes ", -size, " to ", size - 1);
    return Invalid("index ", index, " is out of range: axis ", axis, " ", range);
  }

  int axis;
  int64_t size;
  int64_t stride;  // In bytes.
};

// Reads the indices, which are input 1.
class Indices {
 public:
  explicit Indices(const OpContext& op) : wide_(op.dtype(1) == DType::kInt64) {}
  int64_t operator()(const KernelArgs& args, int64_t i) const {
    return wide_ ? args.input<int64_t>(1)[i] : args.input<int32_t>(1)[i];
  }

 private:
  bool wide_;
};

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_INDICES_H_
