// What If, Loop, Scan and SequenceMap mean, in terms of calls to their nested blocks.

#ifndef PLAIT_OPS_CONTROL_FLOW_H_
#define PLAIT_OPS_CONTROL_FLOW_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"
#include "ops/op_def.h"

namespace plait {

// The blocks of one op, numbered as in `OpDef::blocks`. Arguments and results are dense and on the
// host, and may share their buffers.
class NestedBlocks {
 public:
  virtual ~NestedBlocks() = default;

  virtual absl::StatusOr<std::vector<Tensor>> Run(int index, std::vector<Tensor> arguments) = 0;
  // Results that have the types that `Run` would give, where no shape depends on data.
  virtual absl::StatusOr<std::vector<Tensor>> Sketch(int index, std::vector<Tensor> arguments) = 0;
};

// That the numbers of operands of an op and of its blocks agree.
absl::Status CheckBlocks(const OpDef& def, const Attributes& attrs, int num_inputs, int num_outputs,
                         absl::Span<const Block* const> blocks);

// For an op that has passed `CheckBlocks`. It returns at least `num_outputs` results.
absl::StatusOr<std::vector<Tensor>> RunControlFlow(const OpDef& def, const Attributes& attrs,
                                                   std::vector<Tensor> inputs, int num_outputs,
                                                   NestedBlocks& blocks);

}  // namespace plait

#endif  // PLAIT_OPS_CONTROL_FLOW_H_
