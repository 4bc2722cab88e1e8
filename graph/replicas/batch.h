// Which inputs of a step hold samples, and how many each replica gets.

#ifndef PLAIT_GRAPH_REPLICAS_BATCH_H_
#define PLAIT_GRAPH_REPLICAS_BATCH_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

inline constexpr int kNoAxis = -1;

// The samples of an input lie along the first axis that may have any size. One with no such axis is
// the same for every replica.
//
// If no input's first axis may have any size, the step takes batches of one **fixed** size, that of
// the first input with an axis. The samples then lie along the first axis of each input like it.
struct Batch {
  // Holds `inputs` to their declarations, except that they may have up to `replicas` fixed batches.
  static absl::StatusOr<Batch> Of(absl::Span<const Input> declared, absl::Span<const Tensor> inputs,
                                  int replicas);

  // Shares that are as even as they can be, the larger ones first.
  std::vector<int64_t> Split(int replicas) const;

  // Like `inputs`, but those that hold samples have `count` of them, and no memory.
  std::vector<Tensor> Resized(absl::Span<const Tensor> inputs, int64_t count) const;

  std::vector<int> axes;  // By input.
  int64_t samples = 1;    // Also if no input has any.
  int64_t fixed = 0;
};

// Of `total` things in `parts` runs that are as even as they can be, the longer ones first: where
// run `part` begins.
int64_t StartOfShare(int64_t total, int64_t parts, int64_t part);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_BATCH_H_
