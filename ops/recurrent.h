// What RNN, GRU and LSTM have in common, for their decomposition and their kernels. Each step is:
//
//   gates  = x W' + bias
//   gates += hidden R'                      for the first `joint_gates`
//   inner  = InnerOf(...)                   an LSTM's cell, or what a GRU multiplies next
//   inner  = inner Rh' + Rbh                only in a GRU, whose `bias` lacks that term
//   hidden = HiddenOf(...)

#ifndef PLAIT_OPS_RECURRENT_H_
#define PLAIT_OPS_RECURRENT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "ops/op_def.h"

namespace plait {

// The elementwise part of a step, in one direction.
struct Cell {
  // Each is numbered by how many gates it has.
  enum Kind : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

  // What the formulas read: the gates in the order of the weights, the two states, and the three
  // peepholes. A cell that lacks one does not read it.
  static constexpr int kHidden = 4;
  static constexpr int kInner = 5;
  static constexpr int kPeepholes = 6;
  static constexpr int kOperands = 9;
  using Operands = std::array<Value, kOperands>;

  struct Activation {
    Value (*formula)(OpBuilder&, Value x, float alpha, float beta);
    float alpha, beta;
  };

  // Either may be one of `x`. Any ops that they emit are elementwise.
  Value InnerOf(OpBuilder& b, const Operands& x) const;
  Value HiddenOf(OpBuilder& b, const Operands& x) const;

  Kind kind;
  bool reverse = false;
  bool peepholes = false;
  bool input_forget = false;
  bool linear_before_reset = false;
  std::optional<float> clip;
  absl::InlinedVector<Activation, 3> activations;
};

struct Recurrence {
  enum Input : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };

  // Succeeds for any op that has passed its shape rule.
  static absl::StatusOr<Recurrence> Of(const OpContext& op);

  Cell::Kind kind() const { return cells[0].kind; }
  int gates() const { return kind(); }
  int joint_gates() const { return kind() == Cell::kGru ? 2 : gates(); }
  int64_t directions() const { return std::ssize(cells); }
  // What a run fails with if a sequence's length is out of range.
  std::string LengthsError() const;

  int64_t steps, batch, input_size, hidden_size;
  bool batch_first;
  absl::InlinedVector<Cell, 2> cells;  // One for each direction.
};

// Fails `b` if a decomposition of this many steps would make too large a plan.
bool CanUnroll(OpBuilder& b, int64_t steps);

// `x` in `count` equal pieces along `axis`.
Values SplitEvenly(OpBuilder& b, Value x, int64_t count, int axis);

}  // namespace plait

#endif  // PLAIT_OPS_RECURRENT_H_
