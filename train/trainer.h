// The training loop. Which samples a step takes depends only on the seed and the step's number, so
// a run that is stopped and resumed gives the same bits as one that is not.

#ifndef PLAIT_TRAIN_TRAINER_H_
#define PLAIT_TRAIN_TRAINER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/session.h"
#include "train/prefetcher.h"
#include "train/task.h"

namespace plait {

struct Score {
  double loss = 0;
  std::optional<double> accuracy;  // From 0 to 1, for a classifier.
};

// With other ranks, each makes every call that returns a status, and passes any error to
// `Ranks::Conclude`.
class Trainer {
 public:
  // Makes the plans, so that whatever cannot be trained or validated is refused now.
  static absl::StatusOr<std::unique_ptr<Trainer>> Create(Task task);

  const Task& task() const { return task_; }
  const Session& session() const { return *session_; }

  // How many steps have been taken, over all epochs.
  int64_t steps() const { return steps_; }
  // The mean over the samples, or class labels, that the last step's epoch has had.
  double epoch_loss() const { return loss_sum_ / static_cast<double>(loss_samples_); }

  // Updates the weights once, from the step's batches but for those whose labels are all ignored.
  // After a failure, the trainer is good only for `Resume`.
  absl::Status Step();

  // Fails if state has overflowed. A step sees that only of the updates before its own.
  absl::Status CheckFinite() const;

  // Over the validation set, which the task must have, in inference mode.
  absl::StatusOr<Score> Validate();

  // Whether some rank says that it `holds`. `purpose` is as for `Ranks::Meet`.
  absl::StatusOr<bool> OnAnyRank(std::string_view purpose, bool holds) const;

  absl::Status Save(const std::string& checkpoint) const;
  // Refuses a checkpoint that was made with another model, other data or other settings.
  absl::Status Resume(const std::string& checkpoint);

 private:
  explicit Trainer(Task task) : task_(std::move(task)) {}

  absl::Status Open();
  absl::Status SumOverRanks(std::string_view purpose, absl::Span<double> values) const;
  absl::Status CompareSettings() const;
  absl::Status CheckResumable(const std::string& checkpoint) const;
  absl::Status Plan(Function& function, const DataSet& set, int64_t batch_size);
  int64_t ValidationBatchSize() const;
  absl::Status Learn(Function& function, const std::vector<Tensor>& batch, int64_t terms);
  absl::StatusOr<std::vector<Tensor>> Arrange(const Function& function, std::vector<Tensor> batch);

  Task task_;
  std::unique_ptr<Session> session_;
  Function *train_ = nullptr, *accumulate_ = nullptr, *evaluate_ = nullptr;

  int64_t steps_ = 0;
  double loss_sum_ = 0;
  int64_t loss_samples_ = 0;

  std::vector<int64_t> order_;         // Of this epoch.
  std::optional<Prefetcher> batches_;  // What is left of it.
};

}  // namespace plait

#endif  // PLAIT_TRAIN_TRAINER_H_
