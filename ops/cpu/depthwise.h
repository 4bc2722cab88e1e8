// Convolutions that filter each channel on its own, or mix so few that a vector holds whole groups.

#ifndef PLAIT_OPS_CPU_DEPTHWISE_H_
#define PLAIT_OPS_CPU_DEPTHWISE_H_

#include <cstdint>

#include "ops/cpu/epilogue.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/packed_input.h"
#include "ops/window.h"

namespace plait::cpu {

// Whether a "plait.Conv" is one, over at most two axes, with groups that divide `lanes`.
bool IsDepthwise(const OpContext& op, int64_t lanes = 1);

KernelOr CreateDepthwise(const OpContext& op, const Kernels& kernels);

// Lines are numbered through the whole batch.
class Depthwise {
 public:
  // Some channels of the input, where line `i` is number `(i - first_line) % lines`.
  struct Ring {
    const float* data;
    int64_t pixel_stride;
    int64_t first_line, lines;
  };

  // Adds to `traits` what its packed weights need.
  static absl::StatusOr<Depthwise> Create(const OpContext& op, const Kernels& kernels,
                                          KernelTraits& traits);

  const Window& window() const { return window_; }
  const PackedInput& weights() const { return weights_; }
  int64_t lines() const { return images_ * window_[0].output; }
  // Those that `lines` of the output read, and any between them.
  Range InputLines(Range lines) const;

  // The op's own input.
  Ring Input(const KernelArgs& args, int64_t channel) const;

  // `x` and `y` begin at the first of `channels`, and `y` at the first of `lines`.
  void Run(const KernelArgs& args, const float* weights, Ring x, Range lines, Range channels,
           Target y) const;

 private:
  Depthwise(const OpContext& op, const Simd& simd, PackedInput weights);

  const Simd* simd_;
  Window window_;
  int64_t images_, channels_, group_size_;
  Planes planes_;
  Epilogue epilogue_;
  PackedInput weights_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_DEPTHWISE_H_
