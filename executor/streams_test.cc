// Plans with devices: where copies and events go, and what happens without them.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "executor/tasks.h"
#include "executor/testing.h"
#include "executor/verify.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/adversarial_device.h"
#include "tests/random_costs.h"
#include "tests/random_program.h"

namespace plait {
namespace {

constexpr Place kFirst = {DeviceKind::kOpenCl, 0};
constexpr Place kPeer = {DeviceKind::kOpenCl, 1};
constexpr Place kStranger = {DeviceKind::kCuda, 0};

Op On(Place place, Op op) {
  op.device = place.ToString();
  return op;
}

// `x`, through a fork of `branches` chains of two ops, and a join.
Program ForkJoin(int branches) {
  std::vector<Op> ops = {Let("root", "Neg", {"x"})};
  std::vector<std::string> ends;
  for (int i = 0; i < branches; ++i) {
    ends.push_back(absl::StrCat("b", i));
    ops.push_back(Let(ends.back(), std::array{"Abs", "Exp", "Relu", "Sigmoid"}[i], {"root"}));
    ops.push_back(Let(ends.back(), "Sqrt", {ends.back()}));
  }
  ops.push_back(Let("y", "Max", ends));
  return ProgramOfX(ops, {"y"});
}

class Streams : public testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(adversary_->tally().violations, testing::IsEmpty()); }

  std::unique_ptr<Workbench> Bench(Program program, int streams = 4) const {
    return std::make_unique<Workbench>(
        std::move(program), 1, KernelTier::kReference,
        std::vector{AdversarialDevice(adversary_, kFirst), AdversarialDevice(adversary_, kPeer),
                    AdversarialDevice(adversary_, kStranger)},
        streams);
  }

  // "Copy cpu, Neg opencl:0, ...": each op that has work to do, and where.
  std::string Route(std::vector<Op> ops) const {
    const auto bench = Bench(ProgramOfX(std::move(ops), {"y"}));
    const auto [graph, plan] = bench->PlanFor({Ramp({4})});
    EXPECT_EQ(Verify(plan), absl::OkStatus());
    std::vector<std::string> stops(graph.ops.size());
    for (const Step& step : plan.steps) {
      const OpHandle& op = graph.ops[step.op];
      if (step.kernel)
        stops[step.op] =
            absl::StrCat(step.copies ? "copy" : op.def->name, "@", op.place.ToString());
    }
    std::erase(stops, "");
    return absl::StrJoin(stops, " ");
  }

  std::shared_ptr<Adversary> adversary_ = std::make_shared<Adversary>();
};

TEST_F(Streams, AChainHasOneStreamAndNoEvents) {
  const auto bench = Bench(ForkJoin(1));
  const Plan plan = bench->PlanFor({Ramp({64})}).plan;
  EXPECT_EQ(plan.streams.size(), 1);
  EXPECT_EQ(plan.waits(), 0);
}

TEST_F(Streams, AForkJoinHasOneWaitIntoEachOtherStreamAndOneOut) {
  for (int branches : {2, 3, 4}) {
    const auto bench = Bench(ForkJoin(branches));
    const Plan plan = bench->PlanFor({Ramp({64})}).plan;
    EXPECT_EQ(plan.streams.size(), branches);
    EXPECT_EQ(plan.waits(), 2 * (branches - 1));
  }
}

TEST_F(Streams, AreNotUsedPastTheLimitNorWhenOneOpFillsTheDevice) {
  EXPECT_EQ(Bench(ForkJoin(4), 1)->PlanFor({Ramp({64})}).plan.waits(), 0);
  EXPECT_EQ(Bench(ForkJoin(4), 2)->PlanFor({Ramp({64})}).plan.streams.size(), 2);
  EXPECT_EQ(Bench(ForkJoin(4))->PlanFor({Ramp({1 << 20})}, CostModel()).plan.streams.size(), 1);
}

TEST_F(Streams, CopiesAreStagedAndMadeOnce) {
  EXPECT_EQ(Route({Let("a", "Neg", {"x"}), Let("y", "Mul", {"a", "x"})}),
            "copy@cpu copy@opencl:0 Neg@opencl:0 Mul@opencl:0 copy@opencl:0 copy@cpu");
}

TEST_F(Streams, PeersCopyDirectlyAndStrangersThroughTheHost) {
  const auto to = [&](Place place) {
    return Route({Let("a", "Neg", {"x"}), On(place, Let("b", "Abs", {"a"})),
                  On(Place(), Let("y", "Exp", {"b"}))});
  };
  EXPECT_EQ(to(kPeer),
            "copy@cpu copy@opencl:0 Neg@opencl:0 copy@opencl:1 Abs@opencl:1 copy@opencl:1 Exp@cpu");
  EXPECT_EQ(to(kStranger),
            "copy@cpu copy@opencl:0 Neg@opencl:0 copy@opencl:0 copy@cpu copy@cuda:0 Abs@cuda:0 "
            "copy@cuda:0 Exp@cpu");
}

TEST_F(Streams, WhatADeviceLacksRunsOnTheHostAndShapeArithmeticNeverRuns) {
  EXPECT_EQ(Route({Let("a", "Tanh", {"x"}), Let("s", "Shape", {"a"}), Let("s", "Div", {"s", "i2"}),
                   Let("s", "Concat", {"s", "i2"}, {{"axis", 0}}), Let("b", "Reshape", {"a", "s"}),
                   Let("y", "Tanh", {"b"})}),
            "Tanh@cpu Tanh@cpu");
}

TEST_F(Streams, HostWorkAndCopiesOverlapWithTheDevice) {
  const auto bench = Bench(ProgramOfX(
      {Let("early", "Neg", {"x"}), Let("slow", "Tanh", {"early"}), Let("a", "Exp", {"early"}),
       Let("a", "Sqrt", {"a"}), Let("a", "Abs", {"a"}), Let("y", "Add", {"a", "slow"})},
      {"y"}));
  const auto [graph, plan] = bench->PlanFor({Ramp({64})});
  const std::vector<Task> tasks = GroupIntoTasks(plan, [](Place, Place) { return true; });
  const auto strand_of = [&](std::string_view type, Value input = kNoValue) {
    return std::ranges::find_if(plan.strands,
                                [&](const Strand& strand) {
                                  return std::any_of(
                                      &plan.steps[strand.begin], plan.steps.data() + strand.end,
                                      [&](const Step& step) {
                                        return graph.ops[step.op].Is(type) &&
                                               (input == kNoValue || step.inputs[0] == input);
                                      });
                                }) -
           plan.strands.begin();
  };
  const auto reaches = Reachability(plan.strands);
  const auto unordered = [&](auto a, auto b) { return a != b && !reaches[a][b] && !reaches[b][a]; };
  const Value early = plan.steps[plan.strands[strand_of("Neg")].end - 1].outputs[0];
  EXPECT_TRUE(unordered(strand_of("Tanh"), strand_of("Sqrt")));
  EXPECT_TRUE(unordered(strand_of("plait.Copy", early), strand_of("Sqrt")));
  // Nor is the device's work held back by being submitted together with what follows the host's.
  for (const Task& task : tasks) {
    EXPECT_FALSE(std::ranges::count(task.strands, strand_of("Sqrt")) &&
                 std::ranges::count(task.strands, strand_of("Add")));
  }
}

TEST_F(Streams, ASteadyRunReplaysOneCaptureAndAllocatesNothing) {
  const auto bench = Bench(ForkJoin(3));
  const std::unique_ptr<Executor> executor = bench->Load(bench->PlanFor({Ramp({64})}));
  const Tensor first = executor->Run({Ramp({64})}).value()[0];
  EXPECT_EQ(adversary_->tally().replays, 0);
  ASSERT_TRUE(executor->Run({Tensor::Zeros(first.type()).value()}).ok());

  const Adversary::Tally before = adversary_->tally();
  EXPECT_TRUE(Identical(executor->Run({Ramp({64})}).value()[0], first));
  const Adversary::Tally after = adversary_->tally();
  EXPECT_EQ(after.replays, before.replays + 1);
  EXPECT_EQ(after.waits, before.waits);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_EQ(after.pageable_copies, 0);
}

TEST_F(Streams, ACaptureIsDroppedWhenItsArenaIsReplaced) {
  const auto bench = Bench(ForkJoin(2));
  const std::unique_ptr<Executor> small = bench->Load(bench->PlanFor({Ramp({8})}));
  const Tensor first = small->Run({Ramp({8})}).value()[0];
  for (int64_t size : {64, 512}) {
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Identical(small->Run({Ramp({8})}).value()[0], first));
    ASSERT_TRUE(bench->Load(bench->PlanFor({Ramp({size})}))->Run({Ramp({size})}).ok());
  }
}

TEST_F(Streams, AFaultIsForgottenEvenIfReadingItFails) {
  Program program =
      ProgramOfX({Let("at", "Cast", {"x"}, {{"to", 7}}), Let("y", "Gather", {"x", "at"})}, {"y"});
  const auto bench = Bench(std::move(program));
  const std::unique_ptr<Executor> executor = bench->Load(bench->PlanFor({Ramp({2})}));
  const Tensor bad = Tensor::Vector<float>({0, 9});
  EXPECT_EQ(executor->Run({bad}).status().message(), "op #1 (Gather): an index is out of range");
  for (int calls = 0; calls < 12; ++calls) {
    adversary_->FailAfter(calls, Adversary::Failure::kOnce);
    EXPECT_FALSE(executor->Run({bad}).ok());
    adversary_->FailAfter(-1, Adversary::Failure::kOnce);
    EXPECT_EQ(executor->Run({Ramp({2})}).status(), absl::OkStatus()) << calls;
  }
}

TEST_F(Streams, AWaitMustFollowItsRecordAndAKernelMustReachItsOperands) {
  const auto bench = Bench(ForkJoin(2));
  const Plan plan = bench->PlanFor({Ramp({64})}).plan;
  const auto waiter =
      std::ranges::find_if(plan.strands, [](const Strand& s) { return !s.waits.empty(); });
  Plan early = plan;
  auto& successors = early.strands[waiter->waits[0]].successors;
  successors.erase(std::ranges::find(successors, waiter - plan.strands.begin()));
  EXPECT_THAT(Verify(early).message(), testing::HasSubstr("may be queued before"));

  Plan elsewhere = plan;
  elsewhere.streams[waiter->stream] = kPeer;
  EXPECT_THAT(Verify(elsewhere).message(), testing::HasSubstr("cannot reach"));
}

TEST_F(Streams, RemovingAnyWaitOfAForkJoinIsCaughtByTheVerifierAndByTheDevice) {
  const Planned sound = Bench(ForkJoin(3))->PlanFor({Ramp({64})});
  int mutants = 0;
  for (size_t s = 0; s < sound.plan.strands.size(); ++s) {
    for (size_t w = 0; w < sound.plan.strands[s].waits.size(); ++w, ++mutants) {
      // Each in a session of its own, so that no earlier run has left the right values behind.
      const auto run = [&](bool mutate) {
        const auto bench = Bench(ForkJoin(3));
        Planned planned = bench->PlanFor({Ramp({64})});
        auto& waits = planned.plan.strands[s].waits;
        if (mutate) waits.erase(waits.begin() + w);
        EXPECT_EQ(Verify(planned.plan).ok(), !mutate);
        return bench->LoadUnverified(std::move(planned))->Run({Ramp({64})}).value()[0];
      };
      EXPECT_FALSE(Identical(run(true), run(false)));
    }
  }
  EXPECT_EQ(mutants, 4);
}

// A wait may be there only to keep an order that no value shows, so not every mutant goes wrong.
TEST_F(Streams, TheVerifierObjectsToEveryMissingWaitThatTheDeviceCatches) {
  int objections = 0;
  int caught = 0;
  for (int seed = 0; seed < 600 && !HasFailure(); ++seed) {
    Scenario scenario = RandomScenario(seed);
    Scatter(scenario, {kFirst, kPeer}, seed);
    const auto& [block, inputs] = scenario.runs[0];
    const auto run = [&](size_t strand, size_t wait, bool& sound) {
      const auto bench = Bench(scenario.program);
      Planned planned = bench->PlanFor(inputs, RandomCosts(seed), block);
      if (strand < planned.plan.strands.size()) {
        auto& waits = planned.plan.strands[strand].waits;
        waits.erase(waits.begin() + wait);
      }
      sound = Verify(planned.plan).ok();
      return bench->LoadUnverified(std::move(planned))->Run(inputs).value_or(std::vector<Tensor>());
    };
    const auto bench = Bench(scenario.program);
    const Planned planned = bench->PlanFor(inputs, RandomCosts(seed), block);
    // Poison is no valid bool, which the borrowed kernels may assume that they get.
    if (std::ranges::count(planned.graph.vars, DType::kBool, [](const VarHandle& v) {
          return v.type.elements() > 0 ? v.type.dtype : DType::kFloat32;
        }) > 0)
      continue;
    bool sound = false;
    const std::vector<Tensor> right = run(planned.plan.strands.size(), 0, sound);
    ASSERT_TRUE(sound);
    for (size_t s = 0; s < planned.plan.strands.size(); ++s) {
      for (size_t w = 0; w < planned.plan.strands[s].waits.size(); ++w) {
        const bool wrong = !std::ranges::equal(run(s, w, sound), right, Identical);
        EXPECT_FALSE(wrong && sound) << "seed " << seed;
        objections += !sound;
        caught += wrong;
      }
    }
  }
  EXPECT_GT(objections, 400);
  EXPECT_GT(caught, objections / 3);
}

}  // namespace
}  // namespace plait
