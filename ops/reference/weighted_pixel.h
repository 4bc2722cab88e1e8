// What the kernels that read channels-last images between their pixels share. No other tier has
// them, so they compute in their operands' own type, on all the channels of a pixel at once.

#ifndef PLAIT_OPS_REFERENCE_WEIGHTED_PIXEL_H_
#define PLAIT_OPS_REFERENCE_WEIGHTED_PIXEL_H_

#include <cstdint>

namespace plait::reference {

// `y += weight * x`, in blocks that the compiler makes vectors of.
template <typename T>
void AddWeighted(T weight, const T* __restrict x, T* __restrict y, int64_t count) {
  constexpr int kBlock = 16 / sizeof(T);
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int j = 0; j < kBlock; ++j) y[i + j] += weight * x[i + j];
  }
  for (; i < count; ++i) y[i] += weight * x[i];
}

template <typename T>
struct WeightedPixel {
  int64_t pixel;  // Negative in the zeros around the image.
  T weight;
};

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_WEIGHTED_PIXEL_H_
