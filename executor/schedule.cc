#include "executor/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

namespace plait {

Schedule Schedule::Create(absl::Span<const Job> jobs, std::vector<LaneGroup> groups) {
  std::vector<LaneGroup> narrow = groups;
  for (LaneGroup& group : narrow) group.lanes = 1;
  Deal plain = DealJobs(jobs, narrow);
  for (LaneGroup& group : groups) group.lanes = std::min(group.lanes, kMostLanes);

  std::vector<LaneGroup> tried = groups;
  while (std::ranges::max(tried, {}, &LaneGroup::lanes).lanes > 1) {
    Deal deal = DealJobs(jobs, tried);
    if (deal.nanos + tried[0].handoff_nanos < 0.85 * plain.nanos) {
      Schedule schedule(jobs, std::move(deal.lanes));
      if (schedule.strands_.size() <= kMostStrands) return schedule;
      // Dearer handoffs give fewer strands.
      for (LaneGroup& group : tried) group.handoff_nanos = 4 * group.handoff_nanos + 1;
    } else if (tried[0].handoff_nanos > groups[0].handoff_nanos) {
      // So do fewer lanes, which may keep the gain that the handoffs have lost.
      for (LaneGroup& group : groups) group.lanes = (group.lanes + 1) / 2;
      tried = groups;
    } else {
      break;
    }
  }
  return {jobs, std::move(plain.lanes)};
}

Schedule::Schedule(absl::Span<const Job> jobs, std::vector<int> lane) : lane_(std::move(lane)) {
  lane_jobs_.resize(lane_.empty() ? 1 : std::ranges::max(lane_) + 1);
  for (int job = 0; job < std::ssize(lane_); ++job) lane_jobs_[lane_[job]].push_back(job);
  std::map<int, int> lanes_in_group;
  for (const std::vector<int>& on_lane : lane_jobs_) {
    if (on_lane.empty()) continue;
    most_lanes_in_a_group_ =
        std::max(most_lanes_in_a_group_, ++lanes_in_group[jobs[on_lane[0]].group]);
  }
  CutStrands(FindWaits(jobs));
  OrderSuccessors(jobs);
}

// The dependencies between lanes that no others imply.
std::vector<Schedule::Edge> Schedule::FindWaits(absl::Span<const Job> jobs) {
  std::vector<Edge> waits;
  clocks_.emplace_back(lanes(), -1);
  std::vector<int> current(lanes(), 0);
  for (int job = 0; job < std::ssize(jobs); ++job) {
    int& clock = current[lane_[job]];
    // The latest first, since only a later job can imply an earlier one.
    auto predecessors = jobs[job].predecessors;
    std::ranges::sort(predecessors, std::greater());
    for (int before : predecessors) {
      if (lane_[before] == lane_[job] || clocks_[clock][lane_[before]] >= before) continue;
      Clock merged = clocks_[clock];
      std::ranges::transform(merged, clocks_[clock_[before]], merged.begin(), std::ranges::max);
      merged[lane_[before]] = before;
      clock = static_cast<int>(clocks_.size());
      clocks_.push_back(std::move(merged));
      waits.push_back({before, job});
    }
    clock_.push_back(clock);
  }
  return waits;
}

void Schedule::CutStrands(absl::Span<const Edge> waits) {
  const int jobs = static_cast<int>(lane_.size());
  std::vector<bool> begins(jobs);
  std::vector<bool> ends(jobs);
  for (const Edge& wait : waits) ends[wait.from] = begins[wait.to] = true;

  std::vector<int> strand_of(jobs);
  std::vector<int> previous(lanes(), -1);
  for (int job = 0; job < jobs; ++job) {
    const int before = std::exchange(previous[lane_[job]], job);
    if (before >= 0 && !begins[job] && !ends[before]) {
      strand_of[job] = strand_of[before];
    } else {
      strand_of[job] = static_cast<int>(strands_.size());
      strands_.emplace_back();
      // The clock has the job's own lane only as far as its waits imply it.
      if (before >= 0 && clocks_[clock_[job]][lane_[job]] < before) {
        strands_[strand_of[before]].successors.push_back(strand_of[job]);
      }
    }
    strands_[strand_of[job]].jobs.push_back(job);
  }
  for (const Edge& wait : waits) {
    strands_[strand_of[wait.from]].successors.push_back(strand_of[wait.to]);
  }
}

void Schedule::OrderSuccessors(absl::Span<const Job> jobs) {
  std::vector<double> remaining(strands_.size());
  for (size_t i = strands_.size(); i-- > 0;) {
    Strand& strand = strands_[i];
    std::ranges::stable_sort(strand.successors, std::greater(),
                             [&](int s) { return remaining[s]; });
    if (!strand.successors.empty()) remaining[i] = remaining[strand.successors[0]];
    for (int job : strand.jobs) remaining[i] += jobs[job].nanos;
  }
}

int Schedule::LastNotAfter(int job) const {
  int last = job;
  for (int lane = 0; lane < lanes(); ++lane) {
    if (lane == lane_[job]) continue;
    const auto first_after = std::ranges::partition_point(
        lane_jobs_[lane], [&](int other) { return !HappensBefore(job, other); });
    if (first_after != lane_jobs_[lane].begin()) last = std::max(last, first_after[-1]);
  }
  return last;
}

}  // namespace plait
