// One rank's part in a step that all ranks commit, or none does.
//
// They meet three times: to learn each other's shares of the batch; once each has its plan and its
// memory, to compare their collectives; and to vote on the commit. A rank that fails says so at the
// next meeting, and all return its error.

#ifndef PLAIT_API_RANK_STEP_H_
#define PLAIT_API_RANK_STEP_H_

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "api/session_core.h"
#include "device/comm/ranks.h"
#include "executor/executor.h"

namespace plait {

class RankStep {
 public:
  // It has the ranks' turn for as long as it lives.
  RankStep(SessionCore& core, const Interrupt& interrupt)
      : core_(core), ranks_(*core.options.ranks), turn_(ranks_.TakeTurn()), interrupt_(interrupt) {}

  // Returns how many samples each rank has. `inputs` are dense, unless `outcome` is an error.
  absl::StatusOr<std::vector<int64_t>> Announce(const Function& function, std::string_view entry,
                                                absl::Span<const Tensor> inputs,
                                                const absl::Status& outcome);

  // Then, with the plan for those shares.
  RunResult Take(const absl::StatusOr<std::shared_ptr<const Executor>>& executor,
                 absl::Span<const Tensor> inputs, GivenOutputs outputs);

 private:
  SessionCore& core_;
  Ranks& ranks_;
  const std::unique_lock<std::recursive_mutex> turn_;
  const Interrupt& interrupt_;
};

}  // namespace plait

#endif  // PLAIT_API_RANK_STEP_H_
