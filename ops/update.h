// The ops that optimizers come down to, which their kernels may run in place.
//
// The inputs are the tensors that it updates, which are also its outputs; a gradient; a vector of
// factors; and, if the gradient is a list of rows, their indices, as "plait.MergeRows" gives them.
// The factors are float64 for a float64 parameter, and otherwise float32.
//
// Each begins with `g = kScale * gradient + kDecay * p`.

#ifndef PLAIT_OPS_UPDATE_H_
#define PLAIT_OPS_UPDATE_H_

#include <cstdint>

namespace plait::update {

// Where each input is, counted from the first that is not updated.
enum Operand : uint8_t { kGradient, kFactors, kRows };

// "plait.SgdUpdate":
//   p -= kRate * g
enum SgdFactor : uint8_t { kScale, kDecay, kRate, kSgdFactors };

// "plait.MomentumUpdate":
//   velocity = kInertia * velocity + kPush * g
//   p -= kRate * (kOfGradient * g + kOfVelocity * velocity)
enum MomentumFactor : uint8_t {
  kInertia = kSgdFactors,
  kPush,
  kOfGradient,
  kOfVelocity,
  kMomentumFactors
};

// "plait.AdamUpdate":
//   mean += kMeanGain * (g - mean)
//   square = kSquareKept * square + kSquareGain * g * g
//   p = kKept * p - kRate * mean / (kCorrection * sqrt(square) + kEpsilon)
enum AdamFactor : uint8_t {
  kKept = kSgdFactors,
  kMeanGain,
  kSquareKept,
  kSquareGain,
  kCorrection,
  kEpsilon,
  kAdamFactors
};

}  // namespace plait::update

#endif  // PLAIT_OPS_UPDATE_H_
