// One use of an op, as its shape rule, its decomposition and its kernel factories see it.

#ifndef PLAIT_OPS_OP_CONTEXT_H_
#define PLAIT_OPS_OP_CONTEXT_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "formats/attributes.h"
#include "tensor/tensor.h"

namespace plait {

struct OpDef;

// A state variable. It keeps its address for life, and `version` rises with each write.
struct StateValue {
  Tensor tensor;
  uint64_t version = 0;
};

// What is known of a value before anything runs.
struct ValueInfo {
  TensorType type;
  std::shared_ptr<const Tensor> constant;  // Dense; null unless the elements are known.
  std::string_view name;                   // The user's name for it, if it has one.
  // The variable that it is, if the plan never writes that. Its elements may be read only in a run.
  const StateValue* state = nullptr;
};

using Types = absl::InlinedVector<TensorType, 1>;

// Points into its maker's data, so it must not be kept.
struct OpContext {
  int num_inputs() const { return static_cast<int>(inputs.size()); }
  bool has_input(int i) const { return i < num_inputs() && inputs[i] != nullptr; }
  const TensorType& type(int i) const { return inputs[i]->type; }
  DType dtype(int i) const { return type(i).dtype; }
  const Shape& shape(int i) const { return type(i).shape; }
  // Never null for one of the op's `static_inputs` that is present.
  const Tensor* constant(int i) const { return has_input(i) ? inputs[i]->constant.get() : nullptr; }
  const TensorType& output(int i = 0) const { return *outputs[i]; }

  // For messages: `"hidden" is f32[8,128]`, or `input 1 is f32[8,128]`.
  std::string Describe(int i) const;

  const OpDef* def = nullptr;
  Attributes attrs;  // Validated, with every default filled in.
  // Null for an optional input that is left out. The last is never null.
  absl::InlinedVector<const ValueInfo*, 4> inputs;
  int num_outputs = 1;
  // Empty until the shape rule has run.
  absl::InlinedVector<const TensorType*, 2> outputs;
  Place place;  // Where it is to run.
};

}  // namespace plait

#endif  // PLAIT_OPS_OP_CONTEXT_H_
