#include "ops/reference/evaluate.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "device/error.h"
#include "ops/reference/kernels.h"

namespace plait::reference {
namespace {

// Computes each op as it is emitted.
class EagerBuilder final : public OpBuilder {
 public:
  Value Add(ValueInfo info) {
    values_.push_back(std::move(info));
    return static_cast<Value>(values_.size() - 1);
  }

  Value Constant(Tensor value) override {
    TensorType type = value.type();
    return Add({std::move(type), std::make_shared<const Tensor>(std::move(value))});
  }

  absl::StatusOr<std::vector<Tensor>> Fetch(const Values& values) const {
    RETURN_IF_ERROR(status());
    std::vector<Tensor> tensors;
    for (Value value : values) tensors.push_back(*values_[value].constant);
    return tensors;
  }

 private:
  absl::StatusOr<Values> Append(const OpDef& def, OpCall call) override {
    OpContext op{.def = &def, .attrs = std::move(call.attrs), .num_outputs = call.num_outputs};
    for (Value value : call.inputs) {
      op.inputs.push_back(value == kNoValue ? nullptr : &values_[value]);
    }
    ASSIGN_OR_RETURN(const Types types, def.RunsBetweenPlans() ? Types() : InferTypes(op));
    for (const TensorType& type : types) op.outputs.push_back(&type);
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, Evaluate(op));
    Values results;
    for (Tensor& tensor : tensors) results.push_back(Constant(std::move(tensor)));
    return results;
  }

  std::vector<ValueInfo> values_;
};

absl::StatusOr<std::vector<Tensor>> EvaluateComposite(const OpContext& op) {
  EagerBuilder builder;
  OpCall call{.attrs = op.attrs, .num_outputs = op.num_outputs};
  for (const ValueInfo* input : op.inputs) {
    call.inputs.push_back(input != nullptr ? builder.Add(*input) : kNoValue);
  }
  return builder.Fetch(op.def->decompose(builder, op, call));
}

absl::StatusOr<std::vector<Tensor>> EvaluatePrimitive(const OpContext& op) {
  std::vector<Tensor> results;
  absl::InlinedVector<void*, 2> outputs;
  for (const TensorType* type : op.outputs) {
    ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(*type));
    outputs.push_back(results.back().data());
  }
  if (std::ranges::all_of(results, [](const Tensor& t) { return t.elements() == 0; })) {
    return results;
  }
  absl::InlinedVector<const void*, 4> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    inputs.push_back(op.constant(i) != nullptr ? op.constant(i)->data() : nullptr);
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, CreateKernel(op));
  ASSIGN_OR_RETURN(const Tensor scratch,
                   Tensor::Allocate({DType::kUint8, {kernel->traits().scratch_bytes}}));
  RETURN_IF_ERROR(kernel->Run({inputs.data(), outputs.data(), scratch.data(), nullptr}));
  for (Tensor& result : results) {
    if (result.dtype() != DType::kString) continue;
    ASSIGN_OR_RETURN(result, result.Clone());  // It has borrowed its characters.
  }
  return results;
}

// Whether the one output has the bytes of input 0, so that a reshaped weight need not be copied.
bool IsReshape(const OpContext& op) {
  return op.def->views != nullptr && op.num_outputs == 1 &&
         op.output().elements() == op.type(0).elements() && op.def->views(op).has_value();
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Evaluate(const OpDef& def,
                                             absl::Span<const std::optional<Tensor>> inputs,
                                             const Attributes& attrs, int num_outputs, int opset) {
  EagerBuilder builder;
  OpCall call{.attrs = attrs, .num_outputs = num_outputs};
  for (const std::optional<Tensor>& input : inputs) {
    call.inputs.push_back(input ? builder.Constant(*input) : kNoValue);
  }
  return builder.Fetch(builder.EmitAt(opset, def, std::move(call)));
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const OpContext& op) {
  if (!op.def->blocks.empty()) return Unsupported(op.def->name, " needs a program's blocks");
  if (op.def->evaluate) return EvaluateDynamic(op);
  if (op.def->decompose) return EvaluateComposite(op);
  if (IsReshape(op)) return std::vector{op.constant(0)->Reshape(op.output().shape)};
  return EvaluatePrimitive(op);
}

}  // namespace plait::reference
