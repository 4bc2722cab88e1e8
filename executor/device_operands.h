// Inputs and outputs in the caller's device memory.
//
// A capture freezes addresses, so no step ever touches that memory. An input is copied to a buffer
// of the workspace before the plan runs. An output is planned as one more commit, to a slot past
// those of the state, which keeps its value on the device and alive to the end; a copy to the
// caller's memory then takes the place of that commit's step.

#ifndef PLAIT_EXECUTOR_DEVICE_OPERANDS_H_
#define PLAIT_EXECUTOR_DEVICE_OPERANDS_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "executor/calls.h"
#include "executor/plan.h"
#include "executor/runtime.h"
#include "graph/graph.h"

namespace plait {

// Before planning: says where each input and output of a typed graph is. An output on a device
// leaves an empty one in its place.
void PlaceOperands(Graph& graph, absl::Span<const Place> inputs, absl::Span<const Place> outputs,
                   const State& state);

// Thread-safe. The runtime must outlive it. Its copies have finished when they return.
class DeviceOperands {
 public:
  // Takes the commits that stand for outputs out of a graph and its verified plan.
  DeviceOperands(Graph& graph, Plan& plan, const Runtime& runtime);

  // Of all the outputs, wherever they are.
  const std::vector<TensorType>& output_types() const { return output_types_; }

  absl::Status CopyIn(const Frame& frame, Workspace& workspace,
                      absl::Span<const Tensor> inputs) const {
    return inputs_.empty() ? absl::OkStatus() : Copy(inputs_, frame, workspace, inputs);
  }
  absl::Status CopyOut(const Frame& frame, Workspace& workspace,
                       absl::Span<const Tensor> outputs) const {
    return outputs_.empty() ? absl::OkStatus() : Copy(outputs_, frame, workspace, outputs);
  }

 private:
  struct Operand {
    int index;
    Location location;
    bool is_input;
  };

  absl::Status Copy(absl::Span<const Operand> operands, const Frame& frame, Workspace& workspace,
                    absl::Span<const Tensor> tensors) const;

  const Runtime& runtime_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<TensorType> output_types_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_DEVICE_OPERANDS_H_
