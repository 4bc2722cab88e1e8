// The axes that ops name, checked and counted from the front. Those that take an op cannot fail
// once its shape rule has passed.

#ifndef PLAIT_OPS_AXES_H_
#define PLAIT_OPS_AXES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ops/op_context.h"

namespace plait {

// `axis` may be negative, to count from the back.
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);

// Keeps their order, and refuses an axis that is named twice.
absl::StatusOr<Shape> NormalizeAxes(Dims axes, int rank);

// `first`, `first + 1`, ... `end - 1`.
Shape AxisRange(int first, int end);

// The attribute `axis`, as an axis of input 0.
absl::StatusOr<int> AxisOf(const OpContext& op);

// The axes that input `i` lists, in its order, of input 0. `otherwise` if it is left out.
absl::StatusOr<Shape> ListedAxes(const OpContext& op, int i, Shape otherwise);

// The sorted axes that a Reduce op reduces. None under `noop_with_empty_axes`, or for a scalar.
absl::StatusOr<Shape> ReducedAxes(const OpContext& op);

// The permutation of a Transpose, whether it is given or is the default.
absl::StatusOr<Shape> PermutationOf(const OpContext& op);

// The sizes that a Shape gives: those of input 0, from axis `start` to axis `end`.
Dims SizesReadBy(const OpContext& op);

// Whether a view visits one unbroken run of elements, in order.
bool IsOneRun(Dims shape, Dims strides);

}  // namespace plait

#endif  // PLAIT_OPS_AXES_H_
