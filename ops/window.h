// The geometry of a sliding window, which convolution and pooling share.

#ifndef PLAIT_OPS_WINDOW_H_
#define PLAIT_OPS_WINDOW_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "formats/attributes.h"
#include "tensor/shape.h"

namespace plait {

// Tap `k` of output position `o` reads input position `o * stride - pad_begin + k * dilation`.
// Under `ceil_mode` the last window may reach past `input + pad_end`.
struct WindowAxis {
  int64_t input, output, kernel, stride, dilation, pad_begin, pad_end;
};

using Window = absl::InlinedVector<WindowAxis, 3>;

// Reads `auto_pad`, `pads`, `strides`, `dilations` and, if it is there, `ceil_mode`. `input` and
// `kernel` hold the spatial sizes only.
absl::StatusOr<Window> ResolveWindow(const Attributes& attrs, Dims input, Dims kernel);

// Whether each output sees just the input at its own position.
bool IsPointwise(const Window& window);

// The attributes of the Conv that has `window`.
Attributes ConvAttributes(const Window& window, int64_t groups);

}  // namespace plait

#endif  // PLAIT_OPS_WINDOW_H_
