// Puts the kernel of one op together from launches of emitted kernels and calls of the vendor's
// routines, which run in order on one stream.

#ifndef PLAIT_OPS_GPU_STEPS_H_
#define PLAIT_OPS_GPU_STEPS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "device/gpu_context.h"
#include "ops/gpu/emitter.h"
#include "ops/gpu/vendor.h"
#include "ops/kernel.h"
#include "ops/weight_cache.h"

namespace plait::gpu {

// For each `i` below `count`: runs `statements`, and stores `value` at `place` in the output.
struct Mapping {
  int64_t count;
  std::string statements;
  std::string value;
  std::string_view place = "i";
  // Whether the statements loop, which is work enough for one work item.
  bool loops = false;
};

// The first failure is kept for `Finish`, so that callers need not check each step.
class Steps {
 public:
  Steps(const OpContext& op, GpuContext& context, Vendor& vendor, WeightCache& weights);

  GpuLimits limits() const { return context_.limits(); }
  Vendor& vendor() const { return vendor_; }
  KernelTraits& traits() { return traits_; }

  // An array that lasts for one run.
  Operand Scratch(DType dtype, int64_t elements);

  // A copy of `constant` with its axes permuted, which is made once for the session.
  Operand Weights(const Tensor& constant, Dims permutation);

  // Lets a kernel use FAULT, which fails the run with `message`. An op has one such message.
  void AllowFault(Emitter& emitter, std::string_view message);

  void Launch(Emitter emitter, int64_t groups, std::string_view body);

  // The kernel knows `output` as the pointer `y`.
  void Map(Emitter emitter, Operand output, const Mapping& mapping);

  // The routine in a vendor's answer, if there is one.
  std::optional<Routine> Accept(Vendor::RoutineOr answer);
  void Call(Routine routine, std::vector<Operand> operands);

  KernelOr Finish() &&;

 private:
  struct Launching {
    std::shared_ptr<const GpuFunction> function;
    int64_t groups;
    std::vector<Emitter::Argument> arguments;
  };
  struct Calling {
    Routine routine;
    std::vector<Operand> operands;
  };
  class Sequence;

  GpuContext& context_;
  Vendor& vendor_;
  WeightCache& cache_;
  int64_t most_elements_ = 0;  // In any one array.
  int64_t routine_scratch_bytes_ = 0;
  KernelTraits traits_ = {.library = "emitted"};
  std::vector<std::variant<Launching, Calling>> steps_;
  std::vector<Buffer> weights_;
  std::unique_ptr<const std::string> fault_;  // What `traits_` points into.
  absl::Status status_;
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_STEPS_H_
