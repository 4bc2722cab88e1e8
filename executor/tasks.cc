#include "executor/tasks.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace plait {
namespace {

using Relatives = std::vector<uint64_t>;

bool IsOn(Place place, const Plan& plan, const Strand& strand) {
  return plan.PlaceOf(strand) == place && !plan.Communicates(strand);
}

// For each strand, those not on `place` that lead to it, or with `later` those that it leads to.
std::vector<Relatives> ForeignRelatives(const Plan& plan, Place place, bool later) {
  const int count = static_cast<int>(plan.strands.size());
  std::vector<Relatives> sets(count, Relatives(count / 64 + 1));
  const auto inherit = [&](int heir, int from) {
    std::ranges::transform(sets[heir], sets[from], sets[heir].begin(), std::bit_or());
    if (!IsOn(place, plan, plan.strands[from])) sets[heir][from / 64] |= uint64_t{1} << from % 64;
  };
  for (int i = 0; i < count; ++i) {
    const int strand = later ? count - 1 - i : i;
    for (int next : plan.strands[strand].successors) {
      later ? inherit(strand, next) : inherit(next, strand);
    }
  }
  return sets;
}

// For each strand, the first of those in its task.
std::vector<int> Leaders(const Plan& plan) {
  std::vector<int> leaders(plan.strands.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  for (Place place : std::set(plan.streams.begin(), plan.streams.end())) {
    if (place.is_host()) continue;
    std::vector<Relatives> before = ForeignRelatives(plan, place, /*later=*/false);
    std::vector<Relatives> after = ForeignRelatives(plan, place, /*later=*/true);
    std::map<std::pair<Relatives, Relatives>, int> first;
    for (int s = 0; s < std::ssize(plan.strands); ++s) {
      if (!IsOn(place, plan, plan.strands[s]) || plan.strands[s].commits) continue;
      leaders[s] = first.try_emplace({std::move(before[s]), std::move(after[s])}, s).first->second;
    }
  }
  return leaders;
}

}  // namespace

std::vector<Task> GroupIntoTasks(const Plan& plan,
                                 absl::FunctionRef<bool(Place, Place)> are_peers) {
  std::vector<Task> tasks;
  std::vector<int> task_of;
  for (int s = 0; int leader : Leaders(plan)) {
    task_of.push_back(leader == s ? static_cast<int>(tasks.size()) : task_of[leader]);
    if (const Strand& strand = plan.strands[s]; leader == s) {
      tasks.push_back({.place = plan.PlaceOf(strand),
                       .queued = strand.stream != kHostStream,
                       .communicates = plan.Communicates(strand),
                       .commits = strand.commits});
    }
    tasks[task_of[s]].strands.push_back(s);
    ++s;
  }

  for (int s = 0; s < std::ssize(plan.strands); ++s) {
    Task& task = tasks[task_of[s]];
    for (int next : plan.strands[s].successors) {
      if (task_of[next] == task_of[s]) continue;
      Task& later = tasks[task_of[next]];
      ++later.predecessors;
      if (!task.queued || (later.queued && are_peers(task.place, later.place))) {
        task.successors.push_back(task_of[next]);
      } else {
        task.fences.push_back({s, task_of[next]});
      }
    }
  }
  return tasks;
}

}  // namespace plait
