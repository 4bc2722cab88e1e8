#include "graph/build_ssa.h"

#include <string>

#include "graph/pipeline.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

const Passes kBuild = {};

std::string ErrorOf(const Program& program) {
  return std::string(GraphOf(program).status().message());
}

TEST(BuildSsa, EachAssignmentMakesAVersion) {
  kBuild.Turn(R"(
    input x: f32[2]
    t = Neg(x)
    x = Add(x, t)
    t = Mul(t, x)
    t = Relu(t)
    return t, x)",
              R"(
    t = Neg(x)
    x@1 = Add(x, t)
    t@1 = Mul(t, x@1)
    t@2 = Relu(t@1)
    return t@2, x@1)");
}

TEST(BuildSsa, CommitsTheLastVersionOfStateThatIsAssigned) {
  kBuild.Turn(R"(
    state total: f32[2], step: f32[2]
    before = Neg(total)
    total = Add(total, step)
    total = Add(total, step)
    return before)",
              R"(
    before = Neg(total)
    total@1 = Add(total, step)
    total@2 = Add(total@1, step)
    commit total = total@2
    return before)");
}

TEST(BuildSsa, ExpandsShorthandsAndUpgradesOldOps) {
  kBuild.Turn(R"(
    opset 10
    input x: f32[2,3]
    t = Clip(x) {min=0.0, max=6.0}
    y = ReduceL1(t) {axes=[1]}
    return y)",
              R"(
    %0 = plait.ScalarLike(x) {value=0}
    %1 = plait.ScalarLike(x) {value=6}
    t = Clip(x, %0, %1)
    %2 = Abs(t)
    y = ReduceSum(%2, [1])
    return y)");
}

TEST(BuildSsa, LeavesOutOptionalOperands) {
  kBuild.Turn(R"(
    input x: f32[4], scale: f32[4]
    t = Slice(x, [0], [4], _, [1])
    y, _, inverse = LayerNormalization(t, scale, _)
    z, _, _ = LayerNormalization(y, scale)
    return z, inverse)",
              R"(
    t = Slice(x, [0], [4], _, [1])
    y, %0, inverse = LayerNormalization(t, scale)
    z = LayerNormalization(y, scale)
    return z, inverse)");
}

TEST(BuildSsa, AfterIsADummyThatEveryPartOfTheOpWaitsFor) {
  kBuild.Turn(R"(
    input x: f32[2]
    a = Neg(x)
    b = Sum(x, x, x) after a
    c = Abs(x) after a, b
    return c)",
              R"(
    a = Neg(x)
    ^0 = plait.Done(a)
    %0 = Add(x, x) after ^0
    b = Add(%0, x) after ^0
    ^1 = plait.Done(b) after ^0
    c = Abs(x) after ^0, ^1
    return c)");
}

TEST(BuildSsa, AnOpThatWaitsForALaterOneStillReadsTheVersionOfItsOwnLine) {
  kBuild.Turn(R"(
    input x: f32[2]
    a = Neg(x) after x
    x = Abs(x)
    return a, x)",
              R"(
    x@1 = Abs(x)
    ^0 = plait.Done(x@1)
    a = Neg(x) after ^0
    return a, x@1)");
}

TEST(BuildSsa, NamesTheOpsOfACycle) {
  kBuild.Refuse("a = Neg(1) after a", R"(ordering cycle: op "a" (Neg) waits for op "a" (Neg))");
  kBuild.Refuse(R"(
    outside = Neg(1) after a
    a = Neg(1) after b
    b = Abs(a))",
                R"(ordering cycle: op "a" (Neg) waits for op "b" (Abs) waits for op "a" (Neg))");
}

TEST(BuildSsa, ShortensTheMessageOfALongCycle) {
  std::string text = "t = Neg(1) after last\n";
  for (int i = 0; i < 98; ++i) text += "t = Neg(t)\n";
  const std::string error = ErrorOf(ProgramOf(text + "last = Abs(t)"));
  EXPECT_TRUE(error.ends_with(R"(waits for 92 more, then op "t" (Neg))")) << error;
}

TEST(BuildSsa, AfterMustNameOneOp) {
  kBuild.Refuse("a = Neg(1) after b",
                R"(op "a" (Neg): is to run after "b", but no op has that name)");
  kBuild.Refuse("b = Neg(1) \n b = Neg(b) \n a = Abs(1) after b",
                R"(op "a" (Abs): is to run after "b", but several ops have that name)");
}

TEST(BuildSsa, RefusesMisusedVariables) {
  kBuild.Refuse("a = Neg(b) \n b = Neg(1)",
                R"(op "a" (Neg): reads "b", which is undefined: it is not an input, a constant or )"
                "state, and no earlier op assigns it");
  kBuild.Refuse("constant c = 1 \n c = Neg(c)", R"(op "c" (Neg): assigns to the constant "c")");
  kBuild.Refuse("state x: f32[] \n input x: f32[]", R"("x" is declared twice)");
  kBuild.Refuse("return y", R"(there is no value named "y" to return)");
}

TEST(BuildSsa, BlamesTheOpThatIsMalformed) {
  kBuild.Refuse("a = Add(1)", R"(op "a" (Add): expected 2 inputs, but there is 1)");
  kBuild.Refuse("a = Neg(1) on abacus",
                R"(op "a" (Neg): unknown device "abacus": expected cpu, cuda[:N] or opencl[:N])");
}

TEST(BuildSsa, RandomOpsHaveKeysOfTheirOwnAndAdvanceTheGeneratorOnce) {
  kBuild.Turn(R"(
    input x: f32[2]
    t = Neg(x)
    a = RandomUniformLike(t)
    b = RandomUniformLike(t) {key=1}
    c = Dropout(t)
    return a, b, c)",
              R"(
    t = Neg(x)
    a = RandomUniformLike(t, plait.generator) {key=1}
    b = RandomUniformLike(t, plait.generator) {key=2}
    c = Identity(t)
    %0 = Add(plait.generator, [0,1])
    commit plait.generator = %0
    return a, b, c)");
}

TEST(BuildSsa, AProgramCannotSupplyTheGenerator) {
  kBuild.Refuse("a = Bernoulli(0.5, [1,2])", R"(op "a" (Bernoulli): takes at most 1 input, not 2)");
}

TEST(BuildSsa, NothingRecursesOnTheDepthOfTheGraph) {
  constexpr int kDepth = 200'000;
  Program program = ProgramOf("input t: f32[2] \n y = Abs(t) after last \n return y");
  std::vector<Op>& ops = program.blocks[0].ops;
  ops.insert(ops.end(), kDepth, {.type = "Neg", .inputs = {"t"}, .outputs = {"t"}});
  ops.back().name = "last";
  absl::StatusOr<Graph> graph = GraphOf(std::move(program));
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(graph->ops.size(), kDepth + 2);

  graph->outputs.clear();
  ASSERT_TRUE(Simplify(*graph).ok());
  EXPECT_TRUE(graph->ops.empty());
}

}  // namespace
}  // namespace plait
