// Finds how the labels of a data set go with a model's output, by running it on a few samples.

#ifndef PLAIT_TRAIN_LABEL_BINDING_H_
#define PLAIT_TRAIN_LABEL_BINDING_H_

#include <optional>
#include <string>

#include "api/session.h"
#include "train/data_set.h"
#include "train/labels.h"
#include "train/training_program.h"

namespace plait {

// For a model that has no loss. Checks the last column of `set`, and gives it the form that the
// loss reads. Of the labels, only the class axis and the rank are the model's to fix. `session` is
// of `model`, and the loss and the axis are those that the user has asked for, if any.
absl::StatusOr<LossSite> BindLabels(Session& session, const Program& model,
                                    const std::string& output, std::optional<Loss> asked,
                                    std::optional<int> class_axis, DataSet& set);

struct Scoring {
  std::string output;
  Objective objective;
};

// For a program that has a loss of its own. Where the labels of all of `sets` plainly go with its
// first prediction, checks them and says how. There is at least one set.
absl::StatusOr<std::optional<Scoring>> RecogniseScoring(const Program& program,
                                                        absl::Span<const DataSet* const> sets,
                                                        const SessionOptions& options);

}  // namespace plait

#endif  // PLAIT_TRAIN_LABEL_BINDING_H_
