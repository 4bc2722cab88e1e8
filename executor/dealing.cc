#include "executor/dealing.h"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

constexpr int kUnusedLane = -1;

class Dealer {
 public:
  Dealer(absl::Span<const Job> jobs, absl::Span<const LaneGroup> groups) : jobs_(jobs) {
    for (const LaneGroup& group : groups) {
      // Every lane but the first has to be woken.
      Group& added =
          groups_.emplace_back(Group{std::vector<Lane>(group.lanes, {group.handoff_nanos}),
                                     std::vector<double>(group.capacity), group.handoff_nanos});
      added.lanes[0].free = 0;
    }
  }

  Deal Run() && {
    for (const Job& job : jobs_) {
      Group& group = groups_[job.group];
      // On a tie a job stays with the last of its inputs, and one that does nothing always does.
      Lane* best = &PreferredLane(group, job);
      double start = StartOn(group, *best, job);
      for (Lane& lane : group.lanes) {
        if (job.nanos == 0 || &lane == best) continue;
        if (const double time = StartOn(group, lane, job); time < start) {
          best = &lane;
          start = time;
        }
      }
      Take(group, *best, job, start);
    }
    return std::move(deal_);
  }

 private:
  struct Lane {
    double free = 0;
    double seen = 0;  // When the last job finished that it has waited for.
    int number = kUnusedLane;
  };
  struct Group {
    std::vector<Lane> lanes;
    std::vector<double> capacity;  // When each unit is free, in order.
    double handoff;
  };

  Lane& PreferredLane(Group& group, const Job& job) const {
    int last = -1;
    for (int before : job.predecessors) {
      if (jobs_[before].group == job.group) last = std::max(last, before);
    }
    return last < 0 ? group.lanes[0]
                    : *std::ranges::find(group.lanes, deal_.lanes[last], &Lane::number);
  }

  // When the last input from another lane finishes, if `lane` has not waited that long already.
  double Awaited(const Lane& lane, const Job& job) const {
    double latest = 0;
    for (int before : job.predecessors) {
      if (deal_.lanes[before] != lane.number) latest = std::max(latest, finish_[before]);
    }
    return latest > lane.seen ? latest : 0;
  }

  double StartOn(const Group& group, const Lane& lane, const Job& job) const {
    const double awaited = Awaited(lane, job);
    const double ready = awaited > 0 ? std::max(lane.free, awaited) + group.handoff : lane.free;
    return job.nanos == 0 || job.width == 0 ? ready
                                            : std::max(ready, group.capacity[job.width - 1]);
  }

  void Take(Group& group, Lane& lane, const Job& job, double start) {
    lane.seen = std::max(lane.seen, Awaited(lane, job));
    lane.free = start + job.nanos;
    if (lane.number == kUnusedLane) lane.number = used_lanes_++;
    if (job.nanos > 0) {
      // The units that were freed last, which leaves the others for jobs that could start sooner.
      const auto past = std::ranges::upper_bound(group.capacity, start);
      std::fill(past - job.width, past, lane.free);
      std::rotate(past - job.width, past, std::upper_bound(past, group.capacity.end(), lane.free));
    }
    finish_.push_back(lane.free);
    deal_.lanes.push_back(lane.number);
    deal_.nanos = std::max(deal_.nanos, lane.free);
  }

  absl::Span<const Job> jobs_;
  std::vector<Group> groups_;
  std::vector<double> finish_;  // By job.
  int used_lanes_ = 0;
  Deal deal_;
};

}  // namespace

Deal DealJobs(absl::Span<const Job> jobs, absl::Span<const LaneGroup> groups) {
  return Dealer(jobs, groups).Run();
}

}  // namespace plait
