// A window that slides over channels-last images, for pooling and convolution.

#ifndef PLAIT_OPS_GPU_TAPS_H_
#define PLAIT_OPS_GPU_TAPS_H_

#include <string>
#include <string_view>

#include "ops/gpu/emitter.h"
#include "ops/window.h"

namespace plait::gpu {

// Statements that place the window for `pixel`, which counts the output pixels of all the images.
// They define `image_at`, the input pixel that begins its image, and for each axis N `originN`, the
// input position of its first tap. The axis's own `inputN`, `kernelN` and `dilationN` come with
// them.
std::string PlaceWindow(Emitter& emitter, const Window& window, std::string_view pixel);

// After those: statements that set the variable `total` to `next` for each tap that lies inside the
// input, with `tap_pixel` as its input pixel, and with `firstN <= tapN < endN` as its position in
// the window. `next` has no side effects, and may also be worked out for a tap that is outside,
// with a `tap_pixel` of 0.
std::string FoldTaps(const Window& window, std::string_view total, std::string_view next);

// Or, after those: statements for the one tap whose position along each axis is in the variables
// `name` + `first`, `name` + (`first` + 1) and so on. They define `inside` and `tap_pixel`.
std::string FindTap(const Window& window, std::string_view name, int first);

// The reverse, on its own: a block that adds `term` to the variable `sum` for each window that sees
// the input pixel `pixel`. `term` may use `window`, which is that output pixel, and `tap`, the
// row-major position within it. It has no side effects, and may also be worked out with both as 0.
std::string SumOverWindows(Emitter& emitter, const Window& window, std::string_view pixel,
                           std::string_view term);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_TAPS_H_
