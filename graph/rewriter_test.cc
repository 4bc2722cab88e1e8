#include "graph/rewriter.h"

#include <string_view>
#include <vector>

#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// One sweep, with `rule` for the ops of one type.
Passes::Pass On(std::string_view type, std::function<Values(Rewriter&, const OpHandle&)> rule) {
  return [=](Graph& graph) {
    return Rewriter::Run(graph, [&](Rewriter& rewriter, const OpHandle& op) {
      return op.Is(type) ? rule(rewriter, op) : Values();
    });
  };
}

Values SubtractAsSum(Rewriter& rewriter, const OpHandle& op) {
  return {rewriter.Op("Add", {op.inputs[0], rewriter.Op("Neg", {op.inputs[1]})})};
}

Values CancelNegations(Rewriter& rewriter, const OpHandle& op) {
  const OpHandle* inner = rewriter.Producer(op.inputs[0], "Neg");
  return inner != nullptr ? inner->inputs : Values();
}

Values AbsorbNegation(Rewriter& rewriter, const OpHandle& op) {
  const OpHandle* negation = rewriter.SoleProducer(op.inputs[0], "Neg");
  if (negation == nullptr) return {};
  rewriter.Absorb(*negation);
  return {rewriter.Op("Abs", negation->inputs)};
}

TEST(Rewriter, AReplacementTakesOverTheNameAndEveryUse) {
  Passes{On("Sub", SubtractAsSum)}.Turn(R"(
    input x: f32[2]
    state s: f32[2]
    s = Sub(s, x)
    y = Mul(s, s)
    return y, s)",
                                        R"(
    %0 = Neg(x)
    s@1 = Add(s, %0)
    y = Mul(s@1, s@1)
    commit s = s@1
    return y, s@1)");
}

TEST(Rewriter, WhatIsEmittedHasTypesAndTheWaitsPlaceAndOriginsOfTheOp) {
  Passes{Typed, On("Sub", SubtractAsSum)}.Turn(R"(
    input x: f32[2,3], b: f32[3]
    a = Abs(x)
    y = Sub(x, b) after a on cuda:0
    return y)",
                                               R"(
    a: f32[2,3] = Abs(x)  # op "a" (Abs)
    ^0 = plait.Done(a)  # op "a" (Abs)
    %0: f32[3] = Neg(b) after ^0 on cuda:0  # op "y" (Sub)
    y: f32[2,3] = Add(x, %0) after ^0 on cuda:0  # op "y" (Sub)
    return y)");
}

TEST(Rewriter, FoldsWhatItEmitsOnConstants) {
  Passes{On("Sub", SubtractAsSum)}.Turn("input x: f32[2] \n y = Sub(x, 3) \n return y",
                                        "y = Add(x, -3) \n return y");
}

TEST(Rewriter, ARuleSeesInputsThatAreRewrittenAlready) {
  Passes{On("Neg", CancelNegations)}.Turn(R"(
    input t: f32[2]
    t = Neg(t)
    t = Neg(t)
    t = Neg(t)
    t = Neg(t)
    t = Neg(t)
    return t)",
                                          "t@5 = Neg(t) \n return t@5");
}

TEST(Rewriter, AnOlderValueStandsInOnlyAfterTheWaitsOfTheOp) {
  Passes{On("Neg", CancelNegations)}.Turn(R"(
    input x: f32[2]
    a = Abs(x)
    t = Neg(x)
    y = Neg(t) after a
    return y)",
                                          R"(
    a = Abs(x)
    ^0 = plait.Done(a)
    y = Identity(x) after ^0
    return y)");
}

TEST(Rewriter, AbsorbingAnOpKeepsItsOrigin) {
  Passes{On("Abs", AbsorbNegation)}.Turn("input x: f32[2] \n t = Neg(x) \n y = Abs(t) \n return y",
                                         R"(
    y = Abs(x)  # op "t" (Neg), op "y" (Abs)
    return y)");
}

TEST(Rewriter, ASoleProducerHasNoOtherUseNoWaitsAndTheSamePlace) {
  const Passes absorb = {On("Abs", AbsorbNegation)};
  absorb.Keep("t = Neg(1) \n y = Abs(t) \n return y, t");
  absorb.Keep("state t: f32[] \n t = Neg(t) \n y = Abs(t) \n return y");
  absorb.Keep("t = Neg(1) \n y = Abs(t) \n z = Exp(y) after t \n return z");
  absorb.Keep("a = Exp(1) \n t = Neg(1) after a \n y = Abs(t) \n return y");
  absorb.Keep("t = Neg(1) on cuda:0 \n y = Abs(t) \n return y");
}

TEST(Rewriter, CountsOnlyTheUsesThatAreLeft) {
  std::vector<int> uses;
  const auto count = [&](Rewriter& rewriter, const OpHandle& op) {
    uses.push_back(rewriter.Uses(op.inputs[0]));
    return Values{rewriter.Constant(TensorOf("0"))};
  };
  Passes{On("Sub", count)}.Turn(R"(
    input x: f32[]
    dead = Abs(x)
    t = Neg(x)
    a = Sub(x, t)
    b = Sub(x, x)
    return a, b)",
                                "return 0, 0");
  EXPECT_EQ(uses, std::vector({4, 2}));
}

TEST(Rewriter, DropsWhatARuleEmitsAndThenDoesNotUse) {
  const auto think_again = [](Rewriter& rewriter, const OpHandle& op) {
    SubtractAsSum(rewriter, op);
    return Values();
  };
  Passes{On("Sub", think_again)}.Keep("input x: f32[2] \n y = Sub(x, x) \n return y");
}

TEST(Rewriter, LetsGoOfConstantsThatItNoLongerNeeds) {
  Graph graph = *GraphOf(ProgramOf("input x: f32[9] \n y = Sub(x, f32[9]) \n return y"));
  const Value original = graph.ops[0].inputs[1];
  ASSERT_TRUE(On("Sub", SubtractAsSum)(graph).ok());
  EXPECT_EQ(graph.constant(original), nullptr);
  EXPECT_NE(graph.constant(graph.ops[0].inputs[1]), nullptr);
}

TEST(Rewriter, BlamesTheUsersOpForAnInvalidOne) {
  const auto too_few = [](Rewriter& rewriter, const OpHandle& op) {
    return Values{rewriter.Op("Abs", {rewriter.Op("Add", op.inputs)})};
  };
  Passes{On("Neg", too_few)}.Refuse("a = Abs(1) \n y = Neg(1) after a \n return y",
                                    R"(op "y" (Neg): expected 2 inputs, but there is 1)");
}

}  // namespace
}  // namespace plait
