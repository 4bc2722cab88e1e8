// The left matrix of a convolution: a row for each output pixel, holding the channels of one group
// at each tap of its window. It is never stored whole.

#ifndef PLAIT_OPS_CPU_PATCHES_H_
#define PLAIT_OPS_CPU_PATCHES_H_

#include <cstdint>
#include <vector>

#include "ops/cpu/simd.h"
#include "ops/cpu/taps.h"

namespace plait::cpu {

// The row for output pixel `p` of the whole batch, and group `g`, has the number `p * groups + g`.
class Patches {
 public:
  // `window` has three axes, and the image has its channels last.
  Patches(Window window, int64_t channels, int64_t groups);

  // Writes `columns` of `count` rows, from row `first` on in steps of `step`.
  void Gather(const Simd& simd, const float* image, int64_t first, int64_t step, int64_t count,
              Range columns, Target to) const;

 private:
  // For `pixels` of one line of the output, all of one group.
  void GatherLine(const Simd& simd, const float* group, int64_t line, Range pixels, Range columns,
                  Target to) const;

  Window window_;
  int64_t channels_;
  int64_t groups_;
  std::vector<TapRun> runs_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PATCHES_H_
