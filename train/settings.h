// What a checkpoint records of how it was made, so that a run is only ever resumed as it began.

#ifndef PLAIT_TRAIN_SETTINGS_H_
#define PLAIT_TRAIN_SETTINGS_H_

#include <string>

#include "api/session.h"
#include "device/comm/ranks.h"
#include "train/data_set.h"
#include "train/optimizer.h"
#include "train/trainee.h"
#include "train/training_program.h"

namespace plait {

// The shortest text that reads back as `x`.
std::string ExactText(double x);

Metadata RecipeSettings(const LossSite& site, const OptimizerOptions& optimizer,
                        absl::Span<const Weight> weights);

// Checksums of the model and of each column, which depend on no file's name or format.
absl::StatusOr<Metadata> Fingerprints(const Trainee& trainee, const DataSet& set, Ranks* ranks);

// Lists each setting that differs.
absl::Status CheckSameSettings(const Metadata& saved, const Metadata& current);

}  // namespace plait

#endif  // PLAIT_TRAIN_SETTINGS_H_
