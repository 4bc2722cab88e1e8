// Exporters fix the batch size at that of their example unless told not to.

#ifndef PLAIT_TRAIN_BATCH_AXIS_H_
#define PLAIT_TRAIN_BATCH_AXIS_H_

#include <cstdint>
#include <optional>

#include "api/session.h"
#include "formats/program.h"
#include "train/data_set.h"

namespace plait {

// The size that some input of `block` demands of its first axis, if any does.
std::optional<int64_t> FixedBatchSize(const Block& block);

// A copy of `model` that takes batches of any size, if one can be made. Sizes in its reshapes have
// to be guessed at, so it counts only if its `output` for some of `inputs` is the model's own.
std::optional<Program> WithAnyBatchSize(const Program& model, const std::string& output,
                                        const DataSet& inputs, const SessionOptions& options);

}  // namespace plait

#endif  // PLAIT_TRAIN_BATCH_AXIS_H_
