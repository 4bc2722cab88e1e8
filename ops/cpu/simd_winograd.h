// The transforms of Winograd's 3x3 convolution, on vectors of channels. A square tile of `size`
// outputs comes from one of `size + 2` inputs, by a product at each of that one's **points**.

#ifndef PLAIT_OPS_CPU_SIMD_WINOGRAD_H_
#define PLAIT_OPS_CPU_SIMD_WINOGRAD_H_

#include <cstdint>

#include "ops/cpu/simd.h"

namespace plait::cpu {

struct WinogradTransforms {
  static constexpr int kMostPoints = 36;
  // The rounding error of a result reaches all of its tile, so none may be larger than this.
  static constexpr float kLimit = 65536;

  // `size` is 2 or 4.
  static WinogradTransforms Select(bool portable, int size);

  // Each writes `count` elements of each point, `stride` apart, in whole vectors. The first reads
  // the channels of one pixel for each point. The second reads nine taps, `tap_stride` apart.
  void (*input)(const float* const* pixels, float* points, int64_t stride, int64_t count);
  void (*filter)(const float* taps, int64_t tap_stride, float* points, int64_t stride,
                 int64_t count);

  // Writes one line of pixels for each of `lines` that has a `y`, each `width` wide. Returns
  // whether all were under `kLimit` before their `finish`.
  struct Line {
    Target y;
    Finish finish;
  };
  bool (*output)(const float* points, int64_t stride, const Line* lines, int64_t width,
                 int64_t count);
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_SIMD_WINOGRAD_H_
