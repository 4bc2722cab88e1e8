// Which inputs of a step hold samples, and how many each replica gets.

#ifndef PLAIT_GRAPH_REPLICAS_BATCH_H_
#define PLAIT_GRAPH_REPLICAS_BATCH_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

inline constexpr int kNoAxis = -1;

// For the inputs that it names, the axis that their samples lie along, or kNoAxis.
using SampleAxes = std::map<std::string, int>;

// docs/distributed.md has the rules for an input that is not named.
struct Batch {
  // Holds `inputs` to their declarations, except that they may have up to `replicas` fixed batches.
  static absl::StatusOr<Batch> Of(absl::Span<const Input> declared, absl::Span<const Tensor> inputs,
                                  const SampleAxes& named, int replicas);

  // Shares that are as even as they can be, the larger ones first.
  std::vector<int64_t> Split(int replicas) const;

  // Like `inputs`, but those that hold samples have `count` of them, and no memory.
  std::vector<Tensor> Resized(absl::Span<const Tensor> inputs, int64_t count) const;

  std::vector<int> axes;  // By input.
  int64_t samples = 1;    // Also if no input has any.
  int64_t fixed = 0;  // The one size of batch that the inputs are declared for, if there is one.
  // An input whose samples were taken to lie along its first axis, though another might hold them.
  std::string doubtful;
};

// Of `total` things in `parts` runs that are as even as they can be, the longer ones first: where
// run `part` begins.
int64_t StartOfShare(int64_t total, int64_t parts, int64_t part);

}  // namespace plait

#endif  // PLAIT_GRAPH_REPLICAS_BATCH_H_
