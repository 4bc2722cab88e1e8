#include "executor/device_operands.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "device/error.h"

namespace plait {

void PlaceOperands(Graph& graph, absl::Span<const Place> inputs, absl::Span<const Place> outputs,
                   const State& state) {
  for (size_t i = 0; i < inputs.size(); ++i) graph.vars[graph.inputs[i]].home = {inputs[i]};
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (outputs[i].is_host()) continue;
    const Value value = std::exchange(graph.outputs[i], graph.AddConstant(Tensor()));
    graph.commits.push_back({state.size() + i, value, outputs[i]});
  }
}

DeviceOperands::DeviceOperands(Graph& graph, Plan& plan, const Runtime& runtime)
    : runtime_(runtime) {
  for (Value output : graph.outputs) output_types_.push_back(graph.type(output));
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const auto [kind, index, bytes, home] = plan.buffers[i];
    if (kind == BufferKind::kInput && !home.place.is_host() && bytes > 0) {
      inputs_.push_back({index, {i, 0, bytes}, /*is_input=*/true});
    }
  }
  std::erase_if(graph.commits, [&](const Commit& commit) {
    const int index = commit.state - runtime.state.size();
    if (index < 0) return false;
    output_types_[index] = graph.type(commit.value);
    Step& copy = *std::ranges::find(plan.steps.rbegin(), plan.steps.rend(), Values{commit.value},
                                    &Step::outputs);
    if (std::exchange(copy.kernel, nullptr) != nullptr) {
      outputs_.push_back({index, plan.locations[copy.inputs[0]], /*is_input=*/false});
    }
    // The buffer that the step would have written is never bound.
    Location& unused = plan.locations[commit.value];
    plan.buffers[unused.buffer] = {BufferKind::kOutput, index, 0};
    unused = {};
    return true;
  });
}

absl::Status DeviceOperands::Copy(absl::Span<const Operand> operands, const Frame& frame,
                                  Workspace& workspace, absl::Span<const Tensor> tensors) const {
  absl::InlinedVector<Stream*, 2> used;
  const auto queue_all = [&]() -> absl::Status {
    for (const auto& [index, location, is_input] : operands) {
      const Address theirs = tensors[index].address();
      const Address ours = frame.buffers[location.buffer] + location.offset;
      ASSIGN_OR_RETURN(const Queue* queue,
                       workspace.QueueOf(runtime_.devices.context(theirs.place), 0));
      if (std::ranges::count(used, queue->stream.get()) == 0) used.push_back(queue->stream.get());
      RETURN_IF_ERROR(
          queue->stream->Copy(is_input ? ours : theirs, is_input ? theirs : ours, location.bytes));
    }
    return absl::OkStatus();
  };
  absl::Status status = queue_all();
  for (Stream* stream : used) status.Update(stream->Synchronize());
  return status;
}

}  // namespace plait
