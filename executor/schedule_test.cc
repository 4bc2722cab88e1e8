#include "executor/schedule.h"

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "executor/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// "0 1 -> 1 2; ..." for a first strand of jobs 0 and 1, which strands 1 and 2 follow.
std::string Strands(const std::vector<Job>& jobs, int threads, double handoff = 1) {
  return absl::StrJoin(Schedule::Create(jobs, {{threads, threads, handoff}}).strands(), "; ",
                       [](std::string* out, const Schedule::Strand& strand) {
                         absl::StrAppend(out, absl::StrJoin(strand.jobs, " "),
                                         strand.successors.empty() ? "" : " -> ",
                                         absl::StrJoin(strand.successors, " "));
                       });
}

std::vector<Job> Diamond(double left, double right, int width = 1) {
  return {{10}, {left, width, {0}}, {right, width, {0}}, {10, 1, {1, 2}}};
}

TEST(Schedule, HasNoStrandsForNoJobs) { EXPECT_EQ(Strands({}, 4), ""); }

TEST(Schedule, MakesAChainOneStrand) {
  EXPECT_EQ(Strands({{1e6}, {1e6, 1, {0}}, {1e6, 1, {1}}, {1e6, 1, {2, 0}}}, 8), "0 1 2 3");
}

TEST(Schedule, ForksAndJoinsWithTheLongerBranchFirst) {
  EXPECT_EQ(Strands(Diamond(200, 100), 2), "0 -> 1 2; 1 -> 3; 2 -> 3; 3");
  EXPECT_EQ(Strands(Diamond(100, 200), 2), "0 -> 2 1; 1 -> 3; 2 -> 3; 3");
}

TEST(Schedule, KeepsIndependentChainsWhole) {
  EXPECT_EQ(Strands({{100}, {100}, {100, 1, {0}}, {100, 1, {1}}}, 2), "0 2; 1 3");
}

TEST(Schedule, DoesNotForkUnlessThatPays) {
  EXPECT_EQ(Strands(Diamond(100, 100), 1), "0 1 2 3");
  EXPECT_EQ(Strands(Diamond(100, 100), 2, /*handoff=*/700), "0 1 2 3");
  EXPECT_EQ(Strands(Diamond(1e6, 100), 2), "0 1 2 3");
  EXPECT_EQ(Strands(Diamond(1e6, 1e6, /*width=*/2), 2), "0 1 2 3");
}

TEST(Schedule, BoundsItsStrandsAndLanes) {
  // Each layer of four needs the whole of the one before.
  std::vector<Job> layers(8 * Schedule::kMostStrands, {1000});
  for (int i = 4; i < std::ssize(layers); ++i) {
    for (int k = 1; k <= 4; ++k) layers[i].predecessors.push_back(i / 4 * 4 - k);
  }
  EXPECT_GT(Schedule::Create(absl::MakeSpan(layers).first(400), {{4, 4, 1}}).strands().size(), 300);
  EXPECT_LE(Schedule::Create(layers, {{4, 4, 1}}).strands().size(), Schedule::kMostStrands);
  EXPECT_EQ(Schedule::Create(std::vector<Job>(100, {1000}), {{64, 64, 1}}).lanes(),
            Schedule::kMostLanes);
}

TEST(Schedule, FallsBackOnFewerLanesWhereManyMakeTooManyStrands) {
  // Each layer of eight needs the whole of the one before, and so adds a strand to every lane.
  std::vector<Job> layers(3 * Schedule::kMostStrands / 2, {1000});
  for (int i = 8; i < std::ssize(layers); ++i) {
    for (int k = 1; k <= 8; ++k) layers[i].predecessors.push_back(i / 8 * 8 - k);
  }
  EXPECT_GT(Schedule::Create(layers, {{8, 8, 1}}).lanes(), 1);
}

std::vector<Job> RandomJobs(int threads, std::mt19937& random) {
  std::vector<Job> jobs(2 + random() % 50);
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].nanos = random() % 5 == 0 ? 0 : random() % 1000;
    if (random() % 10 == 0) jobs[i].width += random() % threads;
    for (int n = i == 0 ? 0 : random() % 4; n > 0; --n)
      jobs[i].predecessors.push_back(random() % i);
  }
  return jobs;
}

void ExpectNoEdgeIsImplied(const std::vector<Schedule::Strand>& strands) {
  const auto reaches = Reachability(strands);
  for (const Schedule::Strand& strand : strands) {
    for (int a : strand.successors) {
      EXPECT_EQ(std::ranges::count(strand.successors, a), 1);
      for (int b : strand.successors) EXPECT_FALSE(reaches[a][b]);
    }
  }
}

// The arena trusts `HappensBefore` and `LastNotAfter`, and a run obeys only the strands.
void ExpectStrandsGiveItsOrder(const Schedule& schedule, const std::vector<Job>& jobs) {
  std::vector<int> strand_of(jobs.size(), -1);
  for (int s = 0; const Schedule::Strand& strand : schedule.strands()) {
    EXPECT_TRUE(std::ranges::is_sorted(strand.jobs));
    for (int next : strand.successors) ASSERT_GT(next, s);
    for (int job : strand.jobs) ASSERT_EQ(std::exchange(strand_of[job], s), -1);
    ++s;
  }
  ASSERT_EQ(std::ranges::count(strand_of, -1), 0);
  const auto reaches = Reachability(schedule.strands());
  for (int a = 0; a < std::ssize(jobs); ++a) {
    for (int before : jobs[a].predecessors) EXPECT_TRUE(schedule.HappensBefore(before, a));
    int last_not_after = 0;
    for (int b = 0; b < std::ssize(jobs); ++b) {
      const bool before =
          strand_of[a] == strand_of[b] ? a < b : reaches[strand_of[a]][strand_of[b]];
      ASSERT_EQ(schedule.HappensBefore(a, b), before) << a << " and " << b;
      if (!before) last_not_after = b;
    }
    EXPECT_EQ(schedule.LastNotAfter(a), last_not_after);
  }
}

TEST(Schedule, OrdersRandomGraphsWithNoEdgeToSpare) {
  std::mt19937 random(1);
  int split = 0;
  for (int trial = 0; trial < 1000 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const int threads = 2 + trial % 7;
    const std::vector<Job> jobs = RandomJobs(threads, random);
    const Schedule schedule = Schedule::Create(jobs, {{threads, threads, trial % 3 * 50.0}});
    ExpectStrandsGiveItsOrder(schedule, jobs);
    ExpectNoEdgeIsImplied(schedule.strands());
    split += schedule.lanes() > 1;
  }
  EXPECT_GT(split, 700);
}

}  // namespace
}  // namespace plait
