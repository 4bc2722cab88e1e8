// What upgrades, decompositions and passes write ops to. The graph implements it by adding
// OpHandles, and the reference tier by computing each op at once.

#ifndef PLAIT_OPS_OP_BUILDER_H_
#define PLAIT_OPS_OP_BUILDER_H_

#include <cstdint>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/attributes.h"
#include "tensor/tensor.h"

namespace plait {

struct OpDef;

// A value in the builder that made it. kNoValue leaves out an optional input.
using Value = int32_t;
inline constexpr Value kNoValue = -1;
using Values = absl::InlinedVector<Value, 4>;

struct OpCall {
  // kNoValue if it is left out.
  Value input(int i) const { return i < std::ssize(inputs) ? inputs[i] : kNoValue; }

  Values inputs;
  Attributes attrs;
  int num_outputs = 1;
};

// The first failure sticks: from then on nothing is emitted, every result is kNoValue, and
// `status()` has the cause. So a formula can be written as nested calls, and checked once.
class OpBuilder {
 public:
  virtual ~OpBuilder() = default;

  // Emits an op as the newest opset defines it, and returns its `call.num_outputs` results. Checks
  // its operand counts and attributes, fills in defaults, and expands it if it has no shape rule.
  Values Emit(const OpDef& def, OpCall call);
  // Emits an op as `opset` defines it.
  Values EmitAt(int opset, const OpDef& def, OpCall call);

  // As `Emit`, by the name of an op that exists.
  Values Emit(std::string_view type, OpCall call);
  Value Op(std::string_view type, Values inputs, Attributes attrs = {});

  virtual Value Constant(Tensor value) = 0;
  // An i64 vector.
  Value IntList(Dims values) { return Constant(Tensor::Vector<int64_t>(values)); }
  // A scalar with the dtype of `like`.
  Value ScalarLike(double value, Value like);

  // `x type number`, with the number in the dtype of `x`.
  Value With(std::string_view type, Value x, double number) {
    return Op(type, {x, ScalarLike(number, x)});
  }
  Value Cast(Value x, DType to) { return Op("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); }
  // The identity permutation emits nothing.
  Value Transpose(Value x, Dims permutation);
  virtual Value Reshape(Value x, Dims shape);

  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }

 private:
  // Adds a validated op that has a shape rule. `call.inputs` does not end in kNoValue.
  virtual absl::StatusOr<Values> Append(const OpDef& def, OpCall call) = 0;

  absl::Status status_;
};

}  // namespace plait

#endif  // PLAIT_OPS_OP_BUILDER_H_
