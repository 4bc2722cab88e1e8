// The ops that the gradients of convolution and pooling are made of. Their images are
// [batch, spatial..., channels], and their weights [filters, taps..., channels of a group].
//
//   plait.Patches(x)                  what each window sees: [batch, windows..., taps, channels]
//   plait.SumPatches(patches)         its reverse, which adds each tap to the pixel that it saw
//   plait.ConvInputGradient(dy, w)
//   plait.ConvWeightGradient(x, dy)
//   plait.MaxPoolGradient(x, dy)      gives each of dy to the first largest pixel of its window
//
// Each has the attributes of `AttributesOf`, and `group`.

#ifndef PLAIT_OPS_WINDOW_GRADIENT_H_
#define PLAIT_OPS_WINDOW_GRADIENT_H_

#include "ops/op_context.h"
#include "ops/window.h"

namespace plait {

// The attributes that give one of those ops `window`.
Attributes AttributesOf(const Window& window);

// The window of one of those ops.
Window GradientWindow(const OpContext& op);

}  // namespace plait

#endif  // PLAIT_OPS_WINDOW_GRADIENT_H_
