// Decides what training does with each floating-point constant of a model.

#ifndef PLAIT_TRAIN_WEIGHTS_H_
#define PLAIT_TRAIN_WEIGHTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/onnx_outline.h"
#include "formats/program.h"

namespace plait {

enum class Treatment : uint8_t {
  kTrained,
  kFrozen,    // A weight or a statistic that stays as it is.
  kAveraged,  // A statistic that follows the batches.
  kConstant,  // Taken for no weight.
};

struct Weight {
  std::string name;
  TensorType type;
  Treatment treatment = Treatment::kTrained;
  // What it was called in its module, as far as can be told, if `name` is an exporter's invention.
  std::string alias;
  // The ops that read it, for messages. With more than one it is shared.
  Strings readers;
};

// Globs, of which each must match something. One also matches whatever begins with it and a dot.
struct Freezing {
  Strings freeze;
  // Exceptions to `freeze`. The exact name of a plain constant makes it a weight.
  Strings unfreeze;
};

// Lists the constants of `model` that a gradient of `output` reaches, in the order of their first
// use, but for plain scalars. It first unties the model, which leaves its results as they are.
absl::StatusOr<std::vector<Weight>> ChooseWeights(Program& model, const std::string& output,
                                                  TorchOrigins origins, const Freezing& freezing);

}  // namespace plait

#endif  // PLAIT_TRAIN_WEIGHTS_H_
