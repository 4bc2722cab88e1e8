// Shares a graph's ops between threads, and merges them into strands.
//
// Ops are dealt to lanes, one for each thread, by playing the run out on the cost model. A lane is
// cut into strands only where it must wait for another lane, or another for it. Lanes are a device
// of planning: at run time any thread takes any strand that is ready.

#ifndef PLAIT_EXECUTOR_SCHEDULE_H_
#define PLAIT_EXECUTOR_SCHEDULE_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace plait {

struct Job {
  double nanos = 0;                          // On one thread.
  int width = 1;                             // How many threads its kernel uses.
  absl::InlinedVector<int, 4> predecessors;  // Earlier jobs.
};

class Schedule {
 public:
  static constexpr int kMostLanes = 32;
  static constexpr int kMostStrands = 4096;

  struct Strand {
    std::vector<int> jobs;
    absl::InlinedVector<int, 2> successors;  // Transitively reduced; longest path first.
  };

  // Uses at most `lanes` of the `threads`, and just one unless more would be clearly faster.
  static Schedule Create(absl::Span<const Job> jobs, int lanes, int threads, double handoff_nanos);

  // Each comes after its predecessors.
  const std::vector<Strand>& strands() const { return strands_; }
  int lanes() const { return static_cast<int>(lane_jobs_.size()); }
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
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_SCHEDULE_H_
