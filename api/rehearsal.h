// The plans that a function has for some inputs. A dynamic one must run to find them.

#ifndef PLAIT_API_REHEARSAL_H_
#define PLAIT_API_REHEARSAL_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/plan_cache.h"
#include "executor/routine.h"

namespace plait {

struct PlanUse {
  const PlanCache* segment;
  std::shared_ptr<const Executor> executor;
  std::vector<Tensor> inputs;
};

struct Rehearsal {
  // Runs `routine` but for its commit. `on_plan` is as its hooks have it.
  static Rehearsal Of(const Routine& routine, absl::Span<const Tensor> inputs,
                      const Interrupt& interrupt, bool watch_for_nans,
                      const decltype(Routine::Hooks::on_plan)& on_plan);

  std::vector<Tensor> inputs;  // Dense, if they are read.
  // For a dynamic function, the first of each segment that the run reached. They share their
  // arenas.
  std::vector<PlanUse> plans;
  // Or why that run failed.
  absl::StatusOr<std::vector<TensorType>> result_types = std::vector<TensorType>();

  // If it was watched: calls that yielded a NaN, in order, and the last call of a run that failed.
  // Of each segment there is at most the first that got none, and the first that got one.
  std::vector<PlanUse> suspects;
  bool results_have_no_nan = false;  // Likewise.
};

}  // namespace plait

#endif  // PLAIT_API_REHEARSAL_H_
