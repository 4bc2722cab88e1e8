#include "graph/graph.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "device/error.h"

namespace plait {

Value Graph::AddVar(VarHandle var) {
  vars.push_back(std::move(var));
  return static_cast<Value>(vars.size()) - 1;
}

Value Graph::AddConstant(Tensor value) {
  VarHandle var{{value.type()}, VarKind::kConstant};
  var.constant = std::make_shared<const Tensor>(std::move(value));
  return AddVar(std::move(var));
}

OpContext Graph::ContextOf(const OpHandle& op) const {
  OpContext context{op.def, op.attrs};
  context.place = op.place;
  context.num_outputs = static_cast<int>(op.outputs.size());
  for (Value input : op.inputs)
    context.inputs.push_back(input == kNoValue ? nullptr : &vars[input]);
  for (Value output : op.outputs) context.outputs.push_back(&vars[output].type);
  return context;
}

std::vector<int> Graph::Producers() const {
  std::vector<int> producers(vars.size(), -1);
  for (int i = 0; i < std::ssize(ops); ++i) {
    for (Value output : ops[i].outputs) producers[output] = i;
  }
  return producers;
}

absl::Status Graph::Blame(const Origins& origins, const absl::Status& status) const {
  return status.ok() ? status : Within(Describe(origins), status);
}

std::string Graph::Describe(const Origins& origins) const {
  return absl::StrJoin(origins, ", ", [&](std::string* out, int index) {
    *out += plait::Describe(block->ops[index], index);
  });
}

}  // namespace plait
