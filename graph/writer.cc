#include "graph/writer.h"

#include "device/error.h"
#include "graph/graph_size.h"
#include "ops/registry.h"

namespace plait {

void GraphWriter::Define(Value old, std::string_view type, Values inputs) {
  if (status().ok()) Add(*FindOp(type), {std::move(inputs)}, {old});
}

absl::StatusOr<Values> GraphWriter::Append(const OpDef& def, OpCall call) {
  if (graph_.ops.size() % kOpsBetweenSizeChecks == 0)
    RETURN_IF_ERROR(CheckGraphSize(std::ssize(graph_.ops) + 1));
  Values outputs(call.num_outputs);
  for (Value& output : outputs) output = graph_.AddVar({});
  Add(def, std::move(call), outputs);
  return outputs;
}

void GraphWriter::Add(const OpDef& def, OpCall call, Values outputs) {
  OpHandle& op = graph_.ops.emplace_back(site_);
  op.def = &def;
  op.attrs = std::move(call.attrs);
  op.inputs = std::move(call.inputs);
  op.outputs = std::move(outputs);
}

}  // namespace plait
