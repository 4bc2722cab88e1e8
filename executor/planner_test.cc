// What storage and the arena's layout make of small programs.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "executor/testing.h"
#include "executor/verify.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kRampBytes = 8 * 32 * sizeof(float);

Planned PlanOnRamp(Program program, int threads = 1, KernelTier tier = KernelTier::kReference) {
  Planned planned = Workbench(std::move(program), threads, tier).PlanFor({Ramp({8, 32})});
  EXPECT_EQ(Verify(planned.plan), absl::OkStatus());
  return planned;
}

// The ops that cost anything at run time.
std::vector<std::string_view> Work(const Planned& planned) {
  std::vector<std::string_view> types;
  for (const Step& step : planned.plan.steps) {
    if (step.kernel != nullptr) types.push_back(planned.graph.ops[step.op].def->name);
  }
  return types;
}

TEST(Storage, ReshapesAndOuterSlicesAreFree) {
  const Planned planned =
      PlanOnRamp(ProgramOfX({Let("y", "Slice", {"x", "i2", "i6"}),
                             Let("y", "Unsqueeze", {"y", "i2"}),
                             {"Split", "", {"y"}, {"a", "b"}, {{"num_outputs", 2}}},
                             Let("y", "Add", {"a", "b"}),
                             Let("y", "Flatten", {"y"})},
                            {"y"}));
  EXPECT_THAT(Work(planned), ElementsAre("Add"));
  EXPECT_EQ(planned.plan.arena_bytes(), 0);
}

TEST(Storage, AnInnerSliceIsNot) {
  const Program program =
      ProgramOfX({Let("y", "Slice", {"x", "i2", "i6", "i1"}), Let("y", "Neg", {"y"})}, {"y"});
  EXPECT_THAT(Work(PlanOnRamp(program)), ElementsAre("Slice", "Neg"));
}

TEST(Storage, PartsAreComputedWhereTheirConcatenationWantsThem) {
  const Planned planned =
      PlanOnRamp(ProgramOfX({Let("a", "Neg", {"x"}), Let("b", "Abs", {"x"}),
                             Let("y", "Concat", {"a", "b"}, {{"axis", 0}}), Let("c", "Exp", {"x"}),
                             Let("y", "Concat", {"c", "y"}, {{"axis", 0}})},
                            {"y"}));
  EXPECT_THAT(Work(planned), ElementsAre("Neg", "Abs", "Exp"));
  EXPECT_EQ(planned.plan.arena_bytes(), 0);
}

TEST(Storage, APartThatMustLieElsewhereIsCopied) {
  const Program program = ProgramOfX(
      {Let("a", "Neg", {"x"}), Let("y", "Concat", {"a", "x", "a"}, {{"axis", 0}})}, {"y"});
  EXPECT_THAT(Work(PlanOnRamp(program)), ElementsAre("Neg", "plait.Copy", "plait.Copy"));
}

TEST(Storage, AResultIsCopiedIfItHasNoBufferOfItsOwn) {
  const Program program = ProgramOfX({Let("y", "Neg", {"x"})}, {"y", "y", "x", "i1"});
  EXPECT_THAT(Work(PlanOnRamp(program)),
              ElementsAre("Neg", "plait.Copy", "plait.Copy", "plait.Copy"));
}

TEST(Storage, AnOpWithNoElementsToWriteDoesNothing) {
  const Program program =
      ProgramOfX({Let("y", "Slice", {"x", "i2", "i2", "i1"}), Let("y", "Neg", {"y"})}, {"y", "y"});
  EXPECT_THAT(Work(PlanOnRamp(program)), ElementsAre());
}

TEST(Arena, ALongChainNeedsRoomForTwoValues) {
  const Plan plan =
      PlanOnRamp(ProgramOfX(std::vector(50, Let("x", "Transpose", {"x"})), {"x"})).plan;
  EXPECT_EQ(plan.live_bytes, 2 * kRampBytes);
  EXPECT_EQ(plan.arena_bytes(), 2 * kRampBytes);
}

TEST(Arena, AKernelWritesOverAnInputOnlyIfNothingElseNeedsIt) {
  const auto arena_bytes = [](const std::string& other, bool commit_first) {
    Program program =
        ProgramOfX({Let("first", "Softmax", {"x"}), Let("second", "Softmax", {"first"}),
                    Let("y", "Add", {"second", other})},
                   {"y"});
    if (commit_first) program.state = {{"first", {DType::kFloat32, {8, 32}}}};
    return PlanOnRamp(program, 1, KernelTier::kTuned).plan.arena_bytes();
  };
  EXPECT_EQ(arena_bytes("x", false), kRampBytes);
  EXPECT_EQ(arena_bytes("first", false), 2 * kRampBytes);
  EXPECT_EQ(arena_bytes("x", true), 2 * kRampBytes);
}

// Eight branches, each of which swells to `copies` of x and shrinks again.
Plan PlanOfBranches(int64_t copies) {
  Program program = ProgramOfX({}, {});
  program.constants.push_back({"swollen", Tensor::Vector<int64_t>({copies, 8, 32})});
  Block& block = program.blocks[0];
  for (int i = 0; i < 8; ++i) {
    const std::string y = block.outputs.emplace_back(absl::StrCat("y", i));
    block.ops.push_back(Let(y, "LeakyRelu", {"x"}, {{"alpha", static_cast<float>(i)}}));
    block.ops.push_back(Let(y, "Expand", {y, "swollen"}));
    block.ops.push_back(Let(y, "ReduceSum", {y, "i0"}));
  }
  return PlanOnRamp(program, 8).plan;
}

TEST(Arena, BranchesRunSideBySideUnlessThatSwellsItByHalf) {
  const Plan small = PlanOfBranches(4);
  EXPECT_GE(small.strands.size(), 8);
  EXPECT_GT(small.arena_bytes(), 4 * small.live_bytes);

  const Plan large = PlanOfBranches(1024);
  EXPECT_GE(large.live_bytes, 1024 * kRampBytes);
  EXPECT_LE(large.arena_bytes(), 1.5 * large.live_bytes);
}

TEST(Planner, OrdersOpsAsAfterSays) {
  Program program = ProgramOfX({Let("a", "Neg", {"x"}), Let("b", "Abs", {"x"}),
                                Let("c", "Exp", {"x"}), Let("c", "Exp", {"c"})},
                               {"a", "b", "c"});
  program.blocks[0].ops[0].after = {"later"};
  program.blocks[0].ops[1].name = "later";
  const auto [graph, plan] = PlanOnRamp(program, 8);
  const auto step_of = [&](std::string_view type) {
    const auto is_it = [&](const Step& step) { return graph.ops[step.op].Is(type); };
    return std::ranges::find_if(plan.steps, is_it) - plan.steps.begin();
  };
  EXPECT_GT(plan.strands.size(), 1);
  EXPECT_TRUE(StepOrder(plan).at(step_of("Abs")).at(step_of("Neg")));
}

}  // namespace
}  // namespace plait
