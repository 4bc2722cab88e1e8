// Packs blocks with known lifetimes into as few bytes as it can.

#ifndef PLAIT_EXECUTOR_PACKING_H_
#define PLAIT_EXECUTOR_PACKING_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace plait {

struct Lifetime {
  int64_t bytes;
  int first, last;  // Times, from 0, and both included.
};

struct Packed {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Blocks whose lifetimes meet get bytes that do not. Each offset is a sum of blocks' sizes. Takes
// time close to linear, however many blocks are live at once.
Packed Pack(absl::Span<const Lifetime> blocks);

// The most bytes that are live at once, which no packing can beat.
int64_t PeakBytes(absl::Span<const Lifetime> blocks);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_PACKING_H_
