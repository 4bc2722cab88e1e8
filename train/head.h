// How a model's output comes from logits, if it ends in Softmax, LogSoftmax or Sigmoid. Both kinds
// of cross-entropy work on the logits, which is exact where probabilities would round to 0 or 1.

#ifndef PLAIT_TRAIN_HEAD_H_
#define PLAIT_TRAIN_HEAD_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "formats/program.h"

namespace plait {

struct Head {
  static Head Of(const Block& block, const std::string& output);

  // The axis of the output that a Softmax or LogSoftmax has normalized. It is an error if there is
  // no one such axis, or if it is that of the samples.
  absl::StatusOr<int> ClassAxis(
      int opset, absl::FunctionRef<absl::StatusOr<TensorType>(const std::string&)> type_of) const;

  std::string activation;  // The op's type, or empty.
  std::string logits;      // The output itself if there is no activation.
  std::vector<Op> tail;    // What rearranges the activation's result into the output.
  std::string result;      // The activation's.
  Attributes attrs;        // The activation's.
};

}  // namespace plait

#endif  // PLAIT_TRAIN_HEAD_H_
