// Makes a program that trains out of a model that only predicts.

#ifndef PLAIT_TRAIN_TRAINING_PROGRAM_H_
#define PLAIT_TRAIN_TRAINING_PROGRAM_H_

#include <string>

#include "absl/status/statusor.h"
#include "formats/program.h"
#include "train/labels.h"
#include "train/optimizer.h"
#include "train/weights.h"

namespace plait {

struct LossSite {
  std::string output;
  int rank = 2;  // Of the output.
  Objective objective;
  Input labels;
};

// The entries are "train", "evaluate" and "predict", as docs/training.md has them. The trained
// weights and averaged statistics become state, and the former join `optimizer`'s one group.
absl::StatusOr<Program> MakeTrainingProgram(const Program& model, absl::Span<const Weight> weights,
                                            const LossSite& site, OptimizerOptions optimizer);

}  // namespace plait

#endif  // PLAIT_TRAIN_TRAINING_PROGRAM_H_
