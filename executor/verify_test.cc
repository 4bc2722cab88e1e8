#include "executor/verify.h"

#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "executor/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/random_costs.h"
#include "tests/random_program.h"

namespace plait {
namespace {

std::shared_ptr<const Kernel> Idle(KernelTraits traits = {}) {
  return MakeKernel(traits, [](const KernelArgs&) {});
}

// A sound plan for each test to spoil:
//
//   strand 0:  a = f(x, c)
//   strand 1:  b = f(a, s)           after strand 0
//   strand 2:  half = a[8:]          after strand 0
//              d = f(half)
//   strand 3:  y = f(b, d)           after strands 1 and 2
//   strand 4:  s = f(b)              the commit
//   return y
class HandMadePlan : public testing::Test {
 protected:
  enum : Value { kX, kC, kS, kA, kB, kHalf, kD, kY, kNextS };
  enum : int { kInput = 1, kConstant, kState, kOutput, kNextState };
  enum : int { kMakesA, kMakesB, kMakesHalf, kMakesD, kMakesY, kCommits };

  void ExpectObjects(const char* reason) {
    EXPECT_THAT(Verify(plan_).message(), testing::HasSubstr(reason));
  }

  Plan plan_ = {
      .buffers = {{BufferKind::kArena, 0, 128},
                  {BufferKind::kInput, 0, 16},
                  {BufferKind::kConstant, 0, 16},
                  {BufferKind::kState, 0, 16},
                  {BufferKind::kOutput, 0, 16},
                  {BufferKind::kState, 0, 16}},
      .locations = {{kInput, 0, 16},
                    {kConstant, 0, 16},
                    {kState, 0, 16},
                    {kArenaBuffer, 0, 16},
                    {kArenaBuffer, 16, 16},
                    {kArenaBuffer, 8, 8},
                    {kArenaBuffer, 48, 16},
                    {kOutput, 0, 16},
                    {kNextState, 0, 16}},
      .aliases = {{kHalf, kA, 8}},
      .steps = {{0, Idle(), {kX, kC}, {kA}},
                {1, Idle(), {kA, kS}, {kB}},
                {2, nullptr, {kA}, {kHalf}},
                {3, Idle(), {kHalf}, {kD}},
                {4, Idle(), {kB, kD}, {kY}},
                {5, Idle(), {kB}, {kNextS}}},
      .strands = {{0, 1, {1, 2}},
                  {1, 2, {3}},
                  {2, 4, {3}},
                  {4, 5},
                  {.begin = 5, .end = 6, .commits = true}},
      .outputs = {kY},
  };
};

TEST_F(HandMadePlan, IsSound) { EXPECT_EQ(Verify(plan_), absl::OkStatus()); }

// Strands 0 and 1 become collectives.
class HandMadePlanOfARank : public HandMadePlan {
 protected:
  HandMadePlanOfARank() {
    plan_.streams = {Place()};
    plan_.collective_stream = 0;
    for (int i : {kMakesA, kMakesB}) {
      plan_.strands[i].stream = 0;
      plan_.steps[i].collective = i;
      plan_.collectives.push_back({Collective::Kind::kAllReduce, Collective::Element::kFloat32, 4});
    }
  }
};

TEST_F(HandMadePlanOfARank, IsSound) { EXPECT_EQ(Verify(plan_), absl::OkStatus()); }

TEST_F(HandMadePlanOfARank, WithCollectivesOutOfOrder) {
  std::swap(plan_.steps[kMakesA].collective, plan_.steps[kMakesB].collective);
  ExpectObjects("step 0 may break the order of the collectives");
}

TEST_F(HandMadePlanOfARank, WithACollectiveOffTheirStream) {
  plan_.strands[1].stream = kHostStream;
  ExpectObjects("step 1 may break the order of the collectives");
}

TEST_F(HandMadePlanOfARank, WithACollectiveOfAnotherSizeOrOneThatIsNeverMade) {
  plan_.collectives.push_back(plan_.collectives[0]);
  ExpectObjects("no step makes collective 2");
  ++plan_.collectives[1].count;
  ExpectObjects("step 1 does not have the operands");
}

TEST_F(HandMadePlan, WithACycle) {
  plan_.strands[3].successors = {1};
  ExpectObjects("could deadlock");
  plan_.strands[3].successors = {3};
  ExpectObjects("could deadlock");
  plan_.strands[3].successors = {4};
  ExpectObjects("could deadlock");
}

TEST_F(HandMadePlan, WithAStepInNoStrandOrInTwo) {
  plan_.strands[4].end = 5;
  ExpectObjects("do not hold every step");
  plan_.strands[3].begin = 3;
  ExpectObjects("does not begin where");
}

TEST_F(HandMadePlan, WithAStepThatDoesNotFollowItsInput) {
  plan_.strands[2].successors = {};
  ExpectObjects("step 4 may start before step 3");
}

TEST_F(HandMadePlan, WithAStepThatDoesNotFollowWhatItWaitsFor) {
  plan_.steps[kMakesD].waits = {kB};
  ExpectObjects("step 3 may start before step 1");
}

TEST_F(HandMadePlan, WithAValueMadeTwice) {
  plan_.steps[kMakesD].outputs = {kB};
  ExpectObjects("made twice");
}

TEST_F(HandMadePlan, WithAReadOfWhatAnEarlierRunLeft) {
  plan_.steps[kMakesA].kernel = nullptr;
  ExpectObjects("step 1 may not find value 3");
}

TEST_F(HandMadePlan, WithAReadOfPartlyOverwrittenBytes) {
  plan_.strands[1].successors = {2};
  plan_.locations[kD].offset = 31;
  ExpectObjects("step 4 may not find value 4");
}

TEST_F(HandMadePlan, WithAViewInTheWrongPlace) {
  plan_.locations[kHalf].offset = 4;
  ExpectObjects("does not lie within");
  plan_.aliases = {};
  ExpectObjects("step 3 may not find value 5");
}

TEST_F(HandMadePlan, WithAViewInTheWrongBuffer) {
  plan_.aliases = {};
  for (int buffer : {kInput, kConstant, kState}) {
    plan_.locations[kHalf].buffer = buffer;
    ExpectObjects("step 3 may not find value 5");
  }
}

TEST_F(HandMadePlan, WithAnInputInAnothersBuffer) {
  plan_.locations[kX].buffer = kState;
  ExpectObjects("value 2 does not fill a buffer of its own");
}

TEST_F(HandMadePlan, WithUnorderedWrites) {
  plan_.locations[kD].offset = 31;
  ExpectObjects("steps 1 and 3 write the same bytes");
}

TEST_F(HandMadePlan, WithAWriteThatIsUnorderedWithARead) {
  plan_.steps[kMakesD].scratch = {kArenaBuffer, 0, 1};
  ExpectObjects("step 3 may overwrite what step 1 reads");
  plan_.strands[1].successors = {2};
  EXPECT_EQ(Verify(plan_), absl::OkStatus());
}

TEST_F(HandMadePlan, InPlaceOnlyExactlyAndWithTheKernelsConsent) {
  plan_.steps[kMakesHalf].inputs = {kX};
  plan_.aliases = {{kHalf, kX, 8}};
  plan_.locations[kHalf].buffer = kInput;
  plan_.locations[kB].offset = 0;
  ExpectObjects("step 1 overwrites its input");
  plan_.steps[kMakesB].kernel = Idle({.overwritable = {0}});
  EXPECT_EQ(Verify(plan_), absl::OkStatus());
  plan_.locations[kB].offset = 4;
  ExpectObjects("step 1 overwrites its input");
}

TEST_F(HandMadePlan, WithBadScratch) {
  plan_.steps[kMakesA].kernel = Idle({.scratch_bytes = 32});
  plan_.steps[kMakesA].scratch = {kArenaBuffer, 64, 31};
  ExpectObjects("too little scratch");
  plan_.steps[kMakesA].scratch = {kArenaBuffer, 97, 32};
  ExpectObjects("outside its buffer");
  plan_.steps[kMakesA].scratch = {kArenaBuffer, 0, 32};
  ExpectObjects("write the same bytes");
}

TEST_F(HandMadePlan, WithAValueOutsideItsBuffer) {
  for (Location where : {Location{kArenaBuffer, 113, 16}, {kArenaBuffer, -1, 16}, {9, 0, 16}}) {
    plan_.locations[kD] = where;
    ExpectObjects("outside its buffer");
  }
}

TEST_F(HandMadePlan, WithAWriteToWhatIsReadOnly) {
  for (int buffer : {kInput, kConstant, kState}) {
    plan_.locations[kD] = {buffer, 0, 16};
    ExpectObjects("step 3 writes to an input, a constant or state");
  }
}

TEST_F(HandMadePlan, WithAnOutputThatNothingWrites) {
  plan_.steps[kMakesY].kernel = nullptr;
  ExpectObjects("may not find value 7");
}

TEST_F(HandMadePlan, WithAnOutputThatHasNoBufferOfItsOwn) {
  plan_.outputs = {kY, kY};
  ExpectObjects("output 1 does not fill a buffer of its own");
  plan_.outputs = {kX};
  ExpectObjects("output 0 does not fill a buffer of its own");
}

TEST_F(HandMadePlan, WithACommitOfOverwrittenBytes) {
  plan_.steps[kCommits].inputs = {kA};
  plan_.steps[kMakesY].scratch = {kArenaBuffer, 0, 1};
  ExpectObjects("may not find value 3");
}

TEST_F(HandMadePlan, WithCommitsThatDependOnTheirOrder) {
  plan_.steps[kCommits].inputs = {kS, kB};
  EXPECT_EQ(Verify(plan_), absl::OkStatus());
  plan_.buffers[kNextState].index = 1;
  ExpectObjects("reads depends on the order of the commit");

  plan_.steps[kCommits].inputs = {kB};
  plan_.steps.push_back({6, Idle(), {kD}, {kNextS + 1}});
  plan_.locations.push_back(plan_.locations[kNextS]);
  plan_.strands[4].end = 7;
  ExpectObjects("writes depends on the order of the commit");
}

TEST_F(HandMadePlan, WithStateWrittenBeforeTheCommit) {
  plan_.strands[4].commits = false;
  plan_.strands[3].successors = {4};
  ExpectObjects("writes to an input, a constant or state");
}

TEST_F(HandMadePlan, WithACommitThatMayFail) {
  plan_.steps[kCommits].kernel = MakeKernel({.fault = "it fails"}, [](const KernelArgs&) {});
  ExpectObjects("may fail");
}

// Mutations of real plans. Not every one does harm, so each is first judged by brute force: pair by
// pair and byte by byte.

bool Overlap(const Location& a, const Location& b) {
  return a.buffer == b.buffer &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
}

std::vector<Location> LocationsOf(const Plan& plan, const Values& values) {
  std::vector<Location> locations;
  for (Value value : values)
    locations.push_back(value == kNoValue ? Location() : plan.locations[value]);
  return locations;
}

std::vector<Location> Reads(const Plan& plan, const Step& step) {
  return LocationsOf(plan, step.kernel ? step.inputs : Values());
}

std::vector<Location> Writes(const Plan& plan, const Step& step) {
  std::vector<Location> writes = LocationsOf(plan, step.kernel ? step.outputs : Values());
  writes.push_back(step.scratch);
  return writes;
}

bool AnyOverlap(const std::vector<Location>& a, const std::vector<Location>& b) {
  return std::ranges::find_first_of(a, b, Overlap) != a.end();
}

bool MustFollow(const Plan& plan, const Step& first, const Step& second) {
  const auto made_by_first = [&](Value value) { return std::ranges::count(first.outputs, value); };
  return std::ranges::any_of(second.inputs, made_by_first) ||
         std::ranges::any_of(second.waits, made_by_first) ||
         AnyOverlap(Writes(plan, first), Reads(plan, second)) ||
         AnyOverlap(Writes(plan, first), Writes(plan, second)) ||
         AnyOverlap(Reads(plan, first), Writes(plan, second));
}

bool HasARace(const Plan& plan) {
  const auto before = StepOrder(plan);
  for (size_t b = 0; b < plan.steps.size(); ++b) {
    for (size_t a = 0; a < b; ++a) {
      if (!before[a][b] && MustFollow(plan, plan.steps[a], plan.steps[b])) return true;
    }
  }
  return false;
}

bool TripsOverItself(const Plan& plan, const Step& step) {
  const std::vector<Location> reads = Reads(plan, step);
  const std::vector<Location> writes = Writes(plan, step);
  for (size_t w = 0; w < writes.size(); ++w) {
    if (AnyOverlap({writes[w]}, {writes.begin(), writes.begin() + w})) return true;
    for (int r = 0; r < std::ssize(reads); ++r) {
      const bool in_place = w == 0 && step.kernel->traits().overwritable.contains(r) &&
                            reads[r].offset == writes[w].offset &&
                            reads[r].bytes == writes[w].bytes;
      if (Overlap(reads[r], writes[w]) && !in_place) return true;
    }
  }
  return false;
}

// Runs the steps in order, with each write giving each of its bytes a new number. Returns the
// numbers that the reads find in the arena.
std::vector<int> BytesRead(const Plan& plan) {
  std::vector<int> arena(plan.arena_bytes());
  std::vector<int> seen;
  int last = 0;
  const auto bytes_at = [&](const Location& where) {
    const bool inside = where.buffer == kArenaBuffer && where.bytes > 0;
    return inside ? absl::MakeSpan(arena).subspan(where.offset, where.bytes) : absl::Span<int>();
  };
  const auto read = [&](const Location& where) {
    std::ranges::copy(bytes_at(where), std::back_inserter(seen));
  };
  for (const Step& step : plan.steps) {
    std::ranges::for_each(Reads(plan, step), read);
    for (const Location& where : Writes(plan, step)) {
      for (int& byte : bytes_at(where)) byte = ++last;
    }
  }
  return seen;
}

// Moves `value` with all its aliases, so that only the sharing of bytes is at stake.
void Shift(Plan& plan, Value value, int64_t distance) {
  std::set<Value> family = {value};
  for (size_t known = 0; std::exchange(known, family.size()) < family.size();) {
    for (const auto& [part, whole, offset] : plan.aliases) {
      if (family.contains(part) || family.contains(whole)) family.insert({part, whole});
    }
  }
  for (Value member : family) distance = std::max(distance, -plan.locations[member].offset);
  for (Value member : family) plan.locations[member].offset += distance;
  plan.buffers[kArenaBuffer].bytes += std::max<int64_t>(distance, 0);
}

class Mutations : public testing::Test {
 protected:
  void ForEachRandomPlan(absl::FunctionRef<void(const Plan&)> mutate) {
    for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      const auto [program, runs] = RandomScenario(seed);
      const Workbench bench(program, 1 + seed % 4,
                            seed % 3 == 0 ? KernelTier::kReference : KernelTier::kTuned);
      const Plan plan = bench.PlanFor(runs[0].inputs, RandomCosts(seed), runs[0].block).plan;
      ASSERT_EQ(Verify(plan), absl::OkStatus());
      ASSERT_FALSE(HasARace(plan));
      mutate(plan);
    }
  }

  void ExpectVerdict(const Plan& mutant, bool unsound) {
    const absl::Status verdict = Verify(mutant);
    EXPECT_EQ(!verdict.ok(), unsound) << verdict;
    ++(unsound ? unsound_ : harmless_);
  }

  int unsound_ = 0;
  int harmless_ = 0;
};

TEST_F(Mutations, DroppingAnEdgeIsCaughtExactlyWhenItMakesARace) {
  ForEachRandomPlan([&](const Plan& plan) {
    for (size_t s = 0; s < plan.strands.size(); ++s) {
      for (size_t edge = 0; edge < plan.strands[s].successors.size(); ++edge) {
        Plan mutant = plan;
        mutant.strands[s].successors.erase(mutant.strands[s].successors.begin() + edge);
        ExpectVerdict(mutant, HasARace(mutant));
      }
    }
  });
  EXPECT_GT(unsound_, 500);
  EXPECT_GT(harmless_, 100);
}

TEST_F(Mutations, ShiftingAValueIsCaughtExactlyWhenItMeetsLiveBytes) {
  std::mt19937 random(1);
  ForEachRandomPlan([&](const Plan& plan) {
    std::vector<Value> temporaries;
    for (Value value = 0; value < std::ssize(plan.locations); ++value) {
      const Location& where = plan.locations[value];
      if (where.buffer == kArenaBuffer && where.bytes > 0) temporaries.push_back(value);
    }
    const std::vector<int> intended = BytesRead(plan);
    for (Value moved : temporaries) {
      // Onto the start of another value, onto its last byte, or just past it.
      const Location& other = plan.locations[temporaries[random() % temporaries.size()]];
      const int64_t target =
          other.offset + std::array<int64_t, 3>{0, other.bytes - 1, other.bytes}[random() % 3];
      Plan mutant = plan;
      Shift(mutant, moved, target - plan.locations[moved].offset);
      const auto trips = [&](const Step& step) { return TripsOverItself(mutant, step); };
      ExpectVerdict(mutant, HasARace(mutant) || std::ranges::any_of(mutant.steps, trips) ||
                                BytesRead(mutant) != intended);
    }
  });
  EXPECT_GT(unsound_, 500);
  EXPECT_GT(harmless_, 500);
}

}  // namespace
}  // namespace plait
