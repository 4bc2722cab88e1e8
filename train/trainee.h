// What `plait train` is given to train, as far as that can be known without data.

#ifndef PLAIT_TRAIN_TRAINEE_H_
#define PLAIT_TRAIN_TRAINEE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/onnx_outline.h"
#include "formats/program.h"
#include "train/weights.h"

namespace plait {

struct TraineeOptions {
  std::string entry;   // Empty for the first block.
  std::string output;  // That the loss is on. Empty for the first that has a gradient.
  Freezing freezing;
};

struct Trainee {
  static absl::StatusOr<Trainee> Load(const std::string& path, const TraineeOptions& options);

  // What a sample consists of. The labels come last; a model's are of any type here.
  std::vector<Input> Inputs() const;

  // The parameters that the exporter saw, and that no weight stands for.
  Strings LostParameters() const;

  // The model's file, and those that hold its weights.
  Strings SourceFiles() const;

  // The files that `Save` writes: the weights, and then the model or program with them in it.
  // The latter may have a file of weights beside it.
  Strings ResultNames() const;
  // `state` is that of the program that trained it.
  absl::Status Save(absl::Span<const NamedTensor> state, const std::filesystem::path& folder) const;

  // Whether `program` takes a step in its first block. If not, it is a model as modes.h has it.
  bool trains = false;
  Program program;
  std::string output;  // Of a model.
  std::vector<Weight> weights;
  std::optional<OnnxOutline> outline;  // Of a model that came from ONNX.
};

}  // namespace plait

#endif  // PLAIT_TRAIN_TRAINEE_H_
