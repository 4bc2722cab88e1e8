#include "tests/interpreter.h"

#include <optional>

#include "device/error.h"
#include "ops/reference/evaluate.h"
#include "ops/registry.h"

namespace plait {

absl::Status Scope::Apply(const Op& op, int index) {
  const OpDef& def = *FindOp(op.type);
  OpCall call = {.attrs = op.attrs};
  std::vector<std::optional<Tensor>> inputs;
  for (const std::string& name : op.inputs) {
    inputs.push_back(name.empty() ? std::nullopt : std::optional(variables.at(name)));
    call.inputs.push_back(name.empty() ? kNoValue : 0);
  }
  if (def.is_random != nullptr && def.is_random(call)) {
    inputs.resize(def.inputs.max);
    inputs.back() = Tensor::Vector<int64_t>({static_cast<int64_t>(seed), step});
    call.attrs = call.attrs.With({{"key", int64_t{index}}});
    drew = true;
  }
  const int count = static_cast<int>(op.outputs.size());
  ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                   reference::Evaluate(def, inputs, call.attrs, count, opset));
  for (int i = 0; i < count; ++i) variables[op.outputs[i]] = results[i];
  return absl::OkStatus();
}

Interpreter::Interpreter(const Program& program, uint64_t seed)
    : program_(program), kept_{program.opset, seed} {
  for (const auto& [name, value] : program.constants) kept_.variables[name] = value;
  for (const auto& [name, type, initial] : program.state) {
    kept_.variables[name] = initial ? *initial : Tensor::Zeros(type).value();
  }
}

absl::StatusOr<std::vector<Tensor>> Interpreter::Run(const Block& block,
                                                     absl::Span<const Tensor> inputs) {
  Scope scope = kept_;
  for (size_t i = 0; i < inputs.size(); ++i) scope.variables[block.inputs[i].name] = inputs[i];
  for (int i = 0; i < std::ssize(block.ops); ++i) RETURN_IF_ERROR(scope.Apply(block.ops[i], i));

  for (const StateVariable& state : program_.state) {
    kept_.variables[state.name] = scope.variables[state.name];
  }
  if (scope.drew) ++kept_.step;
  std::vector<Tensor> results;
  for (const std::string& name : block.outputs) results.push_back(scope.variables.at(name));
  return results;
}

std::vector<Tensor> Interpreter::state() const {
  std::vector<Tensor> values;
  for (const StateVariable& state : program_.state)
    values.push_back(kept_.variables.at(state.name));
  return values;
}

}  // namespace plait
