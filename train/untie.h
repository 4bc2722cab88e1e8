// Exporters merge tensors that happen to be equal, which is harmless until they are trained: in a
// fresh network, one vector of zeros may be every bias and every running mean. They also copy a
// weight that was shared.

#ifndef PLAIT_TRAIN_UNTIE_H_
#define PLAIT_TRAIN_UNTIE_H_

#include "absl/status/status.h"
#include "formats/onnx_outline.h"
#include "formats/program.h"

namespace plait {

// Gives a constant of its own to each reader that evidently had one before the export, and has ops
// read constants directly, not through an Identity. Copies of one weight are computed from it.
// Any other sharing stays, and so do the model's results. The new constants are noted in `origins`.
// It refuses a matrix that may as well have been merged as tied.
absl::Status Untie(Program& model, TorchOrigins& origins);

// The module that `op` is from, or null if that is not known.
const std::string* ModuleOf(const Op& op, const TorchOrigins& origins);

// Whether an exporter made `name` up, as it does for a weight that it has transposed.
bool IsAnonymous(std::string_view name);

}  // namespace plait

#endif  // PLAIT_TRAIN_UNTIE_H_
