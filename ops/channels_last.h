// The two orders of an image's axes: ONNX's [N, C, spatial...] and the host's [N, spatial..., C].

#ifndef PLAIT_OPS_CHANNELS_LAST_H_
#define PLAIT_OPS_CHANNELS_LAST_H_

#include <algorithm>
#include <numeric>

#include "tensor/shape.h"

namespace plait {

// Permutations, as Transpose takes them.
inline Shape ToChannelsLast(int rank) {
  Shape permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

inline Shape ToChannelsFirst(int rank) { return InversePermutation(ToChannelsLast(rank)); }

// The spatial sizes of a channels-last shape.
inline Dims SpatialSizes(Dims shape) { return shape.subspan(1, shape.size() - 2); }

}  // namespace plait

#endif  // PLAIT_OPS_CHANNELS_LAST_H_
