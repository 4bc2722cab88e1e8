// Shares a graph's ops between threads and streams, and merges them into strands.
//
// Ops are dealt to lanes, and a lane is cut into strands only where it must wait for another lane,
// or another for it. The host's lanes exist only in planning: at run time any thread takes any
// strand.

#ifndef PLAIT_EXECUTOR_SCHEDULE_H_
#define PLAIT_EXECUTOR_SCHEDULE_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "executor/dealing.h"

namespace plait {

class Schedule {
 public:
  static constexpr int kMostLanes = 32;      // In one group.
  static constexpr int kMostStrands = 4096;  // Unless changes of group force more.

  struct Strand {
    std::vector<int> jobs;
    absl::InlinedVector<int, 2> successors;  // Transitively reduced; longest path first.
  };

  // Uses just one lane of each group, unless more would be clearly faster.
  static Schedule Create(absl::Span<const Job> jobs, std::vector<LaneGroup> groups);

  // Each comes after its predecessors.
  const std::vector<Strand>& strands() const { return strands_; }
  int lanes() const { return static_cast<int>(lane_jobs_.size()); }
  int most_lanes_in_a_group() const { return most_lanes_in_a_group_; }
  int LaneOf(int job) const { return lane_[job]; }

  bool HappensBefore(int a, int b) const {
    return lane_[a] == lane_[b] ? a < b : clocks_[clock_[b]][lane_[a]] >= a;
  }

  // The last job that `job` does not happen before, which may be `job` itself.
  int LastNotAfter(int job) const;

 private:
  // For each lane, the last of its jobs that is known to have finished, or -1.
  using Clock = absl::InlinedVector<int, 4>;
  struct Edge {
    int from, to;
  };

  Schedule(absl::Span<const Job> jobs, std::vector<int> lane);
  std::vector<Edge> FindWaits(absl::Span<const Job> jobs);
  void CutStrands(absl::Span<const Edge> waits);
  void OrderSuccessors(absl::Span<const Job> jobs);

  std::vector<int> lane_;   // By job.
  std::vector<int> clock_;  // By job, into `clocks_`.
  std::vector<Clock> clocks_;
  std::vector<std::vector<int>> lane_jobs_;
  std::vector<Strand> strands_;
  int most_lanes_in_a_group_ = 1;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_SCHEDULE_H_
