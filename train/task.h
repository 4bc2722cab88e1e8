// A program that trains, with data that has been checked against it.

#ifndef PLAIT_TRAIN_TASK_H_
#define PLAIT_TRAIN_TASK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/session.h"
#include "train/data_set.h"
#include "train/labels.h"
#include "train/optimizer.h"
#include "train/trainee.h"

namespace plait {

// docs/cli.md has the defaults.
struct TaskOptions {
  // A program that trains already has its own of these.
  std::optional<Loss> loss;
  std::optional<int> class_axis;
  std::optional<OptimizerKind> optimizer;
  std::optional<double> weight_decay, momentum, max_gradient_norm;

  std::optional<double> learning_rate;
  std::optional<int64_t> batch_size;
  int64_t accumulate = 1;          // How many batches make one step.
  std::optional<double> held_out;  // The fraction of the samples to validate on.
};

struct Task {
  // Each list has a column for each of `trainee.Inputs()`, but `validation` may be empty. Whatever
  // can be seen to be wrong with the data is refused here.
  static absl::StatusOr<Task> Create(const Trainee& trainee, std::vector<Column> training,
                                     std::vector<Column> validation, const TaskOptions& options,
                                     const SessionOptions& session);

  int64_t steps_per_epoch() const;
  // How many devices or ranks share each batch.
  int replicas() const { return share.ranks * (1 + static_cast<int>(session.replicas.size())); }
  // What the loss of a batch with these labels is a mean over: the class labels that are not
  // ignored, or else the samples.
  int64_t CountTerms(const Tensor& labels) const;

  Program program;  // Its first block is a step.
  DataSet training;
  std::optional<DataSet> validation;
  // How the last column stands to the result `output` of the entry "evaluate", if that is known.
  std::optional<Objective> objective;
  std::string output;
  int64_t batch_size = 0;  // Of all replicas together.
  Share share;             // This rank's, of each batch.
  int64_t accumulate = 1;
  SessionOptions session;  // Its seed also orders the samples.
  // All that decides what is learnt, by the names that the user knows it by.
  Metadata settings;
};

}  // namespace plait

#endif  // PLAIT_TRAIN_TASK_H_
