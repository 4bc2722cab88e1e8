// What `plait train` prints.

#ifndef PLAIT_TOOLS_TRAINING_REPORT_H_
#define PLAIT_TOOLS_TRAINING_REPORT_H_

#include <cstdint>
#include <optional>

#include "tools/stopwatch.h"
#include "train/trainee.h"
#include "train/trainer.h"

namespace plait {

// A line for each weight, saying what will become of it, and then the totals.
void PrintWeights(const Trainee& trainee);

// The data, and the settings that matter most.
void PrintTask(const Trainee& trainee, const Task& task);

// Whether they still hold the same bits, if there are several.
absl::Status ReportReplicas(const Trainer& trainer);

// A bar on stderr if that is a terminal, and otherwise a line there now and then. The line for each
// epoch goes to stdout.
class ProgressReport {
 public:
  // `trainer` is to go on until it has taken `last_step` steps.
  ProgressReport(const Trainer& trainer, int64_t last_step);
  ProgressReport(const ProgressReport&) = delete;
  ~ProgressReport() { EraseBar(); }

  void AfterStep();
  void AfterEpoch(const std::optional<Score>& validation);

 private:
  std::string Epoch() const;
  void EraseBar();

  const Trainer& trainer_;
  const int64_t first_step_, last_step_;
  const bool on_terminal_;
  bool bar_shown_ = false;
  Stopwatch since_start_, since_epoch_, since_shown_;
};

}  // namespace plait

#endif  // PLAIT_TOOLS_TRAINING_REPORT_H_
