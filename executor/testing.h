// Takes a program as far as a plan, and leaves the pieces where a test can get at them.

#ifndef PLAIT_EXECUTOR_TESTING_H_
#define PLAIT_EXECUTOR_TESTING_H_

#include <memory>
#include <string>
#include <vector>

#include "executor/cost_model.h"
#include "executor/executor.h"
#include "executor/planner.h"
#include "ops/kernel_tier.h"

namespace plait {

// `output = type(inputs)`.
Op Let(std::string output, std::string type, std::vector<std::string> inputs,
       Attributes attrs = {});

// One entry whose input `x` is floats of any shape. The constants `i0` to `i8` are lists of that
// one integer.
Program ProgramOfX(std::vector<Op> ops, std::vector<std::string> outputs);

// Floats that count from 0.
Tensor Ramp(Shape shape);

// Every op is worth a thread or a stream of its own.
struct DearOps final : CostModel {
  double OpNanos(const OpContext& /*op*/) const override { return 1e6; }
  double DeviceShare(const OpContext& /*op*/) const override { return 0; }
};

struct Planned {
  Graph graph;
  Plan plan;
};

// The reference tier fuses nothing, so its plans have the ops that a test wrote. The first of
// `devices`, if there is one, takes the state and the ops that name no device.
class Workbench {
 public:
  explicit Workbench(Program program, int threads = 1, KernelTier tier = KernelTier::kReference,
                     const std::vector<Device>& devices = {}, int streams = 1);

  // After stage 1.
  Graph GraphOf(int block = 0) const;
  Planned PlanFor(absl::Span<const Tensor> inputs, const CostModel& costs = DearOps(),
                  int block = 0) const;
  std::unique_ptr<Executor> Load(Planned planned);
  std::unique_ptr<Executor> LoadUnverified(Planned planned);

  Runtime& runtime() { return runtime_; }
  const PlanOptions& options() const { return options_; }

 private:
  std::shared_ptr<const Program> program_;
  Place place_;
  Runtime runtime_;
  PlanOptions options_;
};

// `result[a][b]` is whether a path of edges leads from strand `a` to strand `b`.
template <typename Strands>
std::vector<std::vector<bool>> Reachability(const Strands& strands) {
  std::vector<std::vector<bool>> reaches(strands.size(), std::vector<bool>(strands.size()));
  for (size_t a = strands.size(); a-- > 0;) {
    for (int next : strands[a].successors) {
      reaches[a][next] = true;
      for (size_t b = 0; b < strands.size(); ++b) reaches[a][b] = reaches[a][b] || reaches[next][b];
    }
  }
  return reaches;
}

// `result[a][b]` is whether step `a` finishes before step `b` starts, in every run.
std::vector<std::vector<bool>> StepOrder(const Plan& plan);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_TESTING_H_
