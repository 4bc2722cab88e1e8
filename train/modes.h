// The two modes of batch norm and dropout.

#ifndef PLAIT_TRAIN_MODES_H_
#define PLAIT_TRAIN_MODES_H_

#include "absl/status/statusor.h"
#include "formats/program.h"
#include "train/variables.h"

namespace plait {

// The first block of `program` as a model, the form that the rest of this folder works on: it has
// one block and no state, assigns each variable once, and is in inference mode. Refuses
// control flow.
absl::StatusOr<Program> InferenceModel(Program program);

// Switches on every dropout of `block`, one of `program`'s, and every batch norm whose running mean
// is one of `statistics`. Such a norm updates them as PyTorch does, so they must be state.
void EnterTrainingMode(Program& program, Block& block, const NameSet& statistics);

}  // namespace plait

#endif  // PLAIT_TRAIN_MODES_H_
