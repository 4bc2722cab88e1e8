// Writes an optimizer into a program, as the ops of docs/gradients.md. Every way in uses this, so
// all training programs have the same state and entries, which docs/training.md lists.

#ifndef PLAIT_TRAIN_OPTIMIZER_H_
#define PLAIT_TRAIN_OPTIMIZER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/program.h"

namespace plait {

enum class OptimizerKind : uint8_t { kSgd, kAdam, kAdamW };

// "sgd", "adam", "adamw".
std::string_view Name(OptimizerKind kind);
absl::StatusOr<OptimizerKind> ParseOptimizerKind(std::string_view text);

// The numbers mean what they do in torch.optim.
struct ParameterGroup {
  // Floating-point state variables. None may be in two groups.
  std::vector<std::string> parameters;
  double learning_rate = 1e-3;
  double weight_decay = 0;
  // For SGD.
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  // For Adam and AdamW.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::kAdam;
  std::vector<ParameterGroup> groups;
  // Clips the gradients of all groups together, as `clip_grad_norm_` does.
  std::optional<double> max_gradient_norm;
  // Adds the entry "accumulate".
  bool accumulate = false;
  // Whether a loss or gradient that is not finite fails the step.
  bool check_finite = true;
  // The input of "train", by position, and the axis of it that counts a micro-batch's samples.
  size_t batch_input = 0;
  size_t batch_axis = 0;
};

// `program`'s first block must be named "train", and compute "loss" without assigning to any
// parameter. This appends the gradient, clipping and update ops to it, and adds:
//
//   state     learning_rate, learning_rate.N   f64: the first group's, and group N's from 1 on
//             step                             i64: how many updates there have been
//             P.momentum_buffer                for each parameter P, under SGD with momentum
//             P.exp_avg, P.exp_avg_sq          under Adam and AdamW
//             P.accumulated, accumulated       the micro-batches' gradients, and their samples
//   to fetch  P.grad                           the gradient of this batch, before clipping
//             gradient_norm                    f64, before clipping, if there is any
//
// The entry "accumulate" has the inputs and outputs of "train". It adds up a micro-batch's
// gradients, and updates no parameter. "train" then updates with the mean over those micro-batches
// and its own, each weighted by its number of samples. 16-bit parameters cannot accumulate: their
// totals would overflow, or lose small terms.
//
// As in PyTorch, a parameter that the loss does not depend on is left alone, even by weight decay.
// It is an error if the program uses one of the added names. An error leaves it unchanged.
absl::Status AddOptimizer(Program& program, const OptimizerOptions& options);

}  // namespace plait

#endif  // PLAIT_TRAIN_OPTIMIZER_H_
