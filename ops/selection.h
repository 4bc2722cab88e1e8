// What the dynamic ops that choose among elements share.

#ifndef PLAIT_OPS_SELECTION_H_
#define PLAIT_OPS_SELECTION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ops/operands.h"

namespace plait {

inline constexpr DTypeClass kWholeElements = {[](DType t) { return IsElement(t) && !IsNarrow(t); },
                                              "a tensor of a plain, complex or string type"};

// A dense tensor, as a list of its slices along one axis.
struct SliceList {
  // Input 0 along the attribute `axis`, or its elements if there is no such attribute.
  static absl::StatusOr<SliceList> Of(const OpContext& op);

  int64_t size() const { return tensor.shape()[axis]; }
  // A tensor of the slices at `positions`, which are in range.
  absl::StatusOr<Tensor> Take(absl::Span<const int64_t> positions) const;

  Tensor tensor;
  int axis;
};

}  // namespace plait

#endif  // PLAIT_OPS_SELECTION_H_
