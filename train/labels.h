// How labels stand to a model's output: which loss joins them, along which axis, and what is right.

#ifndef PLAIT_TRAIN_LABELS_H_
#define PLAIT_TRAIN_LABELS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "train/data_set.h"

namespace plait {

enum class Loss : uint8_t { kCrossEntropy, kBinaryCrossEntropy, kSquaredError };

// "cross_entropy", "binary_cross_entropy", "mse".
std::string_view Name(Loss loss);
absl::StatusOr<Loss> ParseLoss(std::string_view text);

struct Objective {
  friend bool operator==(const Objective&, const Objective&) = default;

  Loss loss = Loss::kCrossEntropy;
  // For cross-entropy: whether labels are classes, not probabilities, and the output's classes.
  bool labels_are_classes = false;
  int class_axis = 1;
  int64_t classes = 0;
  int64_t ignored = -100;  // The class label that counts for nothing, as in PyTorch.
  // For binary cross-entropy: the output above which the answer is yes.
  double threshold = 0;
};

// Finds how `labels` fit an output whose samples lie along its first axis. They must have one value
// for each of the output's, or for cross-entropy one for each row of classes: only axes of size 1
// may differ, and nothing is broadcast. A `class_axis` is needed where two would fit.
absl::StatusOr<Objective> MatchLabels(Loss loss, const TensorType& output, const Column& labels,
                                      std::optional<int> class_axis = {});

// Checks every value of labels that have been matched, and gives them the form that the loss reads.
absl::Status FitLabels(const Objective& objective, const TensorType& output, Column& labels);

// Refuses a label that is neither a class nor ignored.
absl::Status CheckClasses(const Objective& objective, const Column& labels);

struct Tally {
  int64_t right = 0;
  int64_t answers = 0;
};

// Adds a batch to `tally`. Under squared error nothing counts as an answer.
void CountRight(const Objective& objective, const Tensor& output, const Tensor& labels,
                Tally& tally);

}  // namespace plait

#endif  // PLAIT_TRAIN_LABELS_H_
