// The left matrix of a convolution: a row for each output pixel, holding the channels of one group
// at each tap of its window. It is never stored whole.

#ifndef PLAIT_OPS_CPU_PATCHES_H_
#define PLAIT_OPS_CPU_PATCHES_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ops/cpu/simd.h"
#include "ops/cpu/taps.h"

namespace plait::cpu {

// The row for output pixel `p` of the whole batch, and group `g`, has the number `p * groups + g`.
class Patches {
 public:
  // `count` rows from number `first` on, in steps of `step`, and some of their columns.
  struct Block {
    int64_t first, step, count;
    Range columns;
  };
  // Part of a block that is one matrix in the image too, or that lies in its padding.
  struct Piece {
    int64_t row, column;  // Within the block.
    int64_t rows, columns;
    int64_t offset;  // In the image, or -1 for padding.
  };

  // `window` has three axes, and the image has its channels last.
  Patches(Window window, int64_t channels, int64_t groups);

  // From one row of a piece to the next, in the image.
  int64_t pixel_stride() const { return window_[2].stride * channels_; }
  void ForEachPiece(const Block& block, absl::FunctionRef<void(const Piece&)> visit) const;

  void Gather(const Simd& simd, const float* image, const Block& block, Target to) const;
  // The reverse: adds each element to the pixel that it stands for.
  void Scatter(const Simd& simd, Source from, const Block& block, float* image) const;

 private:
  template <typename Visitor>
  void Visit(const Block& block, Visitor visit) const;

  Window window_;
  int64_t channels_;
  int64_t groups_;
  std::vector<TapRun> runs_;
};

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_PATCHES_H_
