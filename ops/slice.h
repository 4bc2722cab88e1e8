// What Slice, Tile and Pad do to each axis. None can fail once the op's shape rule has passed.

#ifndef PLAIT_OPS_SLICE_H_
#define PLAIT_OPS_SLICE_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "ops/op_context.h"

namespace plait {

// Output position `o` is input position `start + o * step`. `step` is 1 unless `count` is above 1,
// and `start` is 0 if `count` is.
struct SliceAxis {
  int64_t start, count, step;
};

using SliceAxes = absl::InlinedVector<SliceAxis, 5>;

// One for every axis of input 0.
absl::StatusOr<SliceAxes> ResolveSlice(const OpContext& op);

// The elements that a Slice takes from its dense input. `offset` and `strides` count elements.
struct SliceView {
  int64_t offset = 0;
  Shape shape;
  Strides strides;
};

absl::StatusOr<SliceView> ResolveSliceView(const OpContext& op);

// The elements that a Tile with a non-empty output takes. Each axis becomes two, of which the outer
// repeats the inner.
SliceView TileView(const OpContext& op);

// The `count` input positions from `start` are kept, and padded with `before` and `after` more.
struct PadAxis {
  int64_t start, count, before, after;
};

using PadAxes = absl::InlinedVector<PadAxis, 5>;

// One for every axis of input 0.
absl::StatusOr<PadAxes> ResolvePad(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_SLICE_H_
