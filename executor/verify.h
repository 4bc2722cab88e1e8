// Proves a plan right, from the plan alone. It shares no logic with the planner.

#ifndef PLAIT_EXECUTOR_VERIFY_H_
#define PLAIT_EXECUTOR_VERIFY_H_

#include "absl/status/status.h"
#include "executor/plan.h"

namespace plait {

// Succeeds only if, in every order that the strands can run in:
//   every strand runs, so nothing can deadlock;
//   each wait is queued after its record, and each stream gets its strands in one order;
//   the collectives are queued on one stream, in the order of their list, before the commit;
//   each kernel touches only memory that its device can reach;
//   each step starts after the steps that make its inputs and waits;
//   each read, output and commit finds the bytes of its own value, written in this run;
//   no write is unordered with another access to the same bytes;
//   nothing is touched outside its buffer, and no step writes to an input, a constant or state.
// Since a run reads nothing that an earlier one left in an arena, and commits follow every strand,
// that also holds from one run to the next.
absl::Status Verify(const Plan& plan);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_VERIFY_H_
