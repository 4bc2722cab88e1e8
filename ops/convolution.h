// What convolution and pooling share. Their inputs are [batch, channels, spatial...].

#ifndef PLAIT_OPS_CONVOLUTION_H_
#define PLAIT_OPS_CONVOLUTION_H_

#include <string_view>

#include "ops/op_def.h"
#include "ops/window.h"

namespace plait {

inline Dims Spatial(Dims shape) { return shape.subspan(2); }

// Those that `ResolveWindow` reads, with their defaults.
Attributes WindowAttributes();

// Inputs 0 and 1 are the images and weights of a Conv, and input `bias` is left out or is its bias.
absl::Status CheckConvOperands(const OpContext& op, int bias);

// The window of `kernel` over input 0.
absl::StatusOr<Window> WindowOver(const OpContext& op, Dims kernel);
TensorType ResultType(const OpContext& op, int64_t channels, const Window& window);

// Emits an op of window_gradient.h, on operands and with a result that have their channels first.
Value ChannelsFirst(OpBuilder& b, std::string_view type, Values inputs, const Window& window,
                    int64_t groups = 1);

}  // namespace plait

#endif  // PLAIT_OPS_CONVOLUTION_H_
