#include "executor/schedule.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

namespace plait {
namespace {

struct Deal {
  std::vector<int> lane;
  double nanos = 0;
};

// Takes the jobs in order, and gives each to the lane that can start it first.
class Dealer {
 public:
  Dealer(absl::Span<const Job> jobs, int lanes, int threads, double handoff)
      : jobs_(jobs), lanes_(lanes), handoff_(handoff), free_(threads, handoff), seen_(lanes, 0) {
    free_[0] = 0;
  }

  Deal Run() && {
    for (const Job& job : jobs_) {
      int best = 0;
      double start = std::numeric_limits<double>::infinity();
      // On a tie, a job stays with the last of its inputs.
      const int preferred =
          job.predecessors.empty() ? 0 : deal_.lane[std::ranges::max(job.predecessors)];
      for (int i = 0; i < (job.nanos > 0 ? lanes_ : 1); ++i) {
        const int lane = (preferred + i) % lanes_;
        if (const double time = StartOn(lane, job); time < start)
          std::tie(best, start) = std::pair(lane, time);
      }
      Place(job, best, start);
    }
    deal_.nanos = std::ranges::max(free_);
    return std::move(deal_);
  }

 private:
  // The last input from another lane to finish, if `lane` has not waited that long already.
  double Awaited(int lane, const Job& job) const {
    double latest = 0;
    for (int before : job.predecessors) {
      if (deal_.lane[before] != lane) latest = std::max(latest, finish_[before]);
    }
    return latest > seen_[lane] ? latest : 0;
  }

  double StartOn(int lane, const Job& job) const {
    const double awaited = Awaited(lane, job);
    return awaited > 0 ? std::max(free_[lane], awaited) + handoff_ : free_[lane];
  }

  // A wide job also takes the threads that are free soonest.
  void Place(const Job& job, int lane, double start) {
    seen_[lane] = std::max(seen_[lane], Awaited(lane, job));
    absl::InlinedVector<double*, 8> taken = {&free_[lane]};
    while (std::ssize(taken) < job.width) {
      *taken.back() = std::numeric_limits<double>::infinity();
      taken.push_back(&*std::ranges::min_element(free_));
      start = std::max(start, *taken.back());
    }
    finish_.push_back(start + job.nanos / job.width);
    for (double* free : taken) *free = finish_.back();
    deal_.lane.push_back(lane);
  }

  absl::Span<const Job> jobs_;
  int lanes_;
  double handoff_;
  std::vector<double> free_;    // By thread.
  std::vector<double> seen_;    // By lane.
  std::vector<double> finish_;  // By job.
  Deal deal_;
};

}  // namespace

Schedule Schedule::Create(absl::Span<const Job> jobs, int lanes, int threads,
                          double handoff_nanos) {
  double alone = 0;
  for (const Job& job : jobs) alone += job.nanos / job.width;
  // Dearer handoffs give fewer strands.
  for (double handoff = handoff_nanos; lanes > 1 && 2 * handoff < alone;
       handoff = 4 * handoff + 1) {
    Deal deal = Dealer(jobs, std::min(lanes, kMostLanes), threads, handoff).Run();
    if (deal.nanos + handoff > 0.85 * alone) break;
    Schedule schedule(jobs, std::move(deal.lane));
    if (schedule.strands_.size() <= kMostStrands) return schedule;
  }
  return {jobs, std::vector<int>(jobs.size(), 0)};
}

Schedule::Schedule(absl::Span<const Job> jobs, std::vector<int> lane) : lane_(std::move(lane)) {
  lane_jobs_.resize(lane_.empty() ? 1 : std::ranges::max(lane_) + 1);
  for (int job = 0; job < std::ssize(lane_); ++job) lane_jobs_[lane_[job]].push_back(job);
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
    for (int job : strand.jobs) remaining[i] += jobs[job].nanos / jobs[job].width;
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
