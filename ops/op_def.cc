#include "ops/op_def.h"

#include "device/error.h"
#include "glog/logging.h"

namespace plait {
namespace {

// Shape rules copy their static inputs.
constexpr int64_t kMostStaticElements = 1 << 22;

bool Takes(const OpDef& def, DType dtype) {
  return IsPlain(dtype) || (def.any_dtype && (IsElement(dtype) || def.evaluate));
}

absl::Status CheckInputDTypes(const OpContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.has_input(i) || Takes(*op.def, op.dtype(i))) continue;
    return Invalid("it does not take ",
                   IsElement(op.dtype(i)) ? "this dtype" : "this kind of value", ": ",
                   op.Describe(i));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateDynamic(const OpContext& op) {
  RETURN_IF_ERROR(CheckInputDTypes(op));
  ASSIGN_OR_RETURN(std::vector<Tensor> results, op.def->evaluate(op));
  CHECK_EQ(results.size(), op.num_outputs) << op.def->name;
  for (Tensor& result : results) {
    if (result.dtype() != DType::kString) continue;
    ASSIGN_OR_RETURN(result, result.Clone());  // It may have borrowed its characters.
  }
  return results;
}

absl::StatusOr<Types> InferTypes(const OpContext& op) {
  RETURN_IF_ERROR(CheckInputDTypes(op));
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.def->static_inputs.contains(i) && op.has_input(i) && op.constant(i) == nullptr) {
      return Unsupported("the result's shape depends on elements that are only known during the ",
                         "run: ", op.Describe(i));
    }
    if (op.def->static_inputs.contains(i) && op.has_input(i) &&
        op.type(i).elements() > kMostStaticElements) {
      return Unsupported("a shape may depend on at most ", kMostStaticElements,
                         " elements of an operand, but ", op.Describe(i));
    }
  }
  ASSIGN_OR_RETURN(Types types, op.def->infer(op));
  CHECK_EQ(types.size(), op.num_outputs) << op.def->name;
  for (const TensorType& type : types) {
    RETURN_IF_ERROR(Within("bad result", type.Validate()));
    if (!Takes(*op.def, type.dtype)) return Invalid("it cannot give ", Name(type.dtype));
  }
  return types;
}

Cost CostOf(const OpContext& op) {
  if (op.def->cost) return op.def->cost(op);
  return CostWithFlops(op, static_cast<double>(op.output().elements()));
}

Cost CostWithFlops(const OpContext& op, double flops) {
  Cost cost{.flops = flops};
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.has_input(i) && !op.def->type_only_inputs.contains(i)) {
      cost.bytes += static_cast<double>(op.type(i).bytes());
    }
  }
  for (const TensorType* output : op.outputs) cost.bytes += static_cast<double>(output->bytes());
  return cost;
}

Cost CostOfSelection(const OpContext& op) {
  return {.flops = 0, .bytes = 2 * static_cast<double>(op.output().bytes())};
}

}  // namespace plait
