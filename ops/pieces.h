// Cuts dense host tensors along an axis, and joins them again, for the ops that run between plans.

#ifndef PLAIT_OPS_PIECES_H_
#define PLAIT_OPS_PIECES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensor/tensor.h"

namespace plait {

// What lies at `index` along `axis`, without that axis. It is dense, and may be a view.
absl::StatusOr<Tensor> Pick(const Tensor& whole, int axis, int64_t index);

// There is one piece at least, and `axis` may count from the back. `Stack` makes it a new axis.
absl::StatusOr<Tensor> Concatenate(absl::Span<const Tensor> pieces, int64_t axis);
absl::StatusOr<Tensor> Stack(absl::Span<const Tensor> pieces, int64_t axis);

}  // namespace plait

#endif  // PLAIT_OPS_PIECES_H_
