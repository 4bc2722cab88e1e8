// Gives each job a lane, by playing the run out on estimates. A lane is a thread of the host or a
// stream of a device.

#ifndef PLAIT_EXECUTOR_DEALING_H_
#define PLAIT_EXECUTOR_DEALING_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace plait {

// One place's lanes, which share its capacity.
struct LaneGroup {
  int lanes = 1;
  int capacity = 1;
  double handoff_nanos = 0;  // For one of its lanes to follow any other.
};

struct Job {
  double nanos = 0;                          // From start to finish.
  int width = 1;                             // How much of its group's capacity it takes meanwhile.
  absl::InlinedVector<int, 4> predecessors;  // Earlier jobs.
  int group = 0;
};

struct Deal {
  // By job. Each lane belongs to one group, and they are numbered in the order of their first use.
  std::vector<int> lanes;
  double nanos = 0;
};

// Takes the jobs in order, and gives each to the lane of its group that can start it first.
Deal DealJobs(absl::Span<const Job> jobs, absl::Span<const LaneGroup> groups);

}  // namespace plait

#endif  // PLAIT_EXECUTOR_DEALING_H_
