// The passes that leave less to compute: folding, merging, and decomposition.

#include <string>

#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

const Passes kFold = {Fold};
const Passes kTypedFold = {Typed};

TEST(Fold, ComputesConstantsAndDropsDeadCode) {
  kFold.Turn(R"(
    input x: f32[2]
    a = Add(1, 2)
    b = Mul(a, f32[2]{1,2})
    dead = Exp(x)
    t = Identity(x)
    y = Sub(t, b)
    return y, a)",
             R"(
    y = Sub(x, [3,6])
    return y, 3)");
}

TEST(Fold, StateAndRandomValuesAreNotConstant) {
  kFold.Keep("state w: f32[2] \n y = Neg(w) \n return y");
  kFold.Keep("y = RandomNormal() {shape=[2]} \n z = Bernoulli(0.5) \n return y, z");
}

TEST(Fold, FoldsShapeArithmeticOnceThereAreTypes) {
  constexpr std::string_view kProgram = R"(
    input x: f32[2,3,4]
    t = Relu(x)
    rows = Shape(t) {end=1}
    shape = Concat(rows, [-1]) {axis=0}
    y = Reshape(x, shape)
    return y)";
  kFold.Keep(kProgram);
  kTypedFold.Turn(kProgram, "y: f32[2,12] = Reshape(x, [2,-1]) \n return y");
}

TEST(Fold, LeavesAHugeResultToTheRunButStillFoldsShapes) {
  kTypedFold.Turn(R"(
    input x: f32[1]
    big = ConstantOfShape([2000,2000])
    shape = Shape(big)
    t = Expand(x, shape)
    return big, t)",
                  R"(
    big: f32[2000,2000] = ConstantOfShape([2000,2000])
    t: f32[2000,2000] = Expand(x, [2000,2000])
    return big, t)");
}

TEST(Fold, CountsAConstantOnceHoweverOftenAnOpReadsIt) {
  std::string program = "t = Neg(f32[1024])\n";
  for (int i = 0; i < 30; ++i) program += "t = Concat(t, t) {axis=0}\n";
  Graph graph = *GraphOf(ProgramOf(program + "return t"));
  ASSERT_TRUE(Typed(graph).ok());
  EXPECT_EQ(graph.ops.size(), 20);
}

TEST(Fold, DropsOpsThatKeepTheirInputAsItIs) {
  kTypedFold.Turn(R"(
    input x: f32[2,3]
    t = Cast(x) {to=1}
    t = Reshape(t, [0,-1])
    t = Expand(t, [1,3])
    t = Flatten(t)
    t = Squeeze(t)
    t = Identity(t)
    t = Tile(t, [1,1])
    return t)",
                  "return x");
}

TEST(Fold, KeepsOpsThatOnlyLookAsIfTheyDidNothing) {
  Passes{Typed, Fold}.Turn(R"(
    input x: f32[2,2]
    half = Cast(x) {to=10}
    back = Cast(half) {to=1}
    flipped = Transpose(back)
    y = Add(flipped, 0)
    return y)",
                           R"(
    half: f16[2,2] = Cast(x) {to=10}
    back: f32[2,2] = Cast(half) {to=1}
    flipped: f32[2,2] = Transpose(back)
    y: f32[2,2] = Add(flipped, 0)
    return y)");
}

TEST(Fold, KeepsTheOrderThatPassesThroughAnIdentity) {
  Passes{Fold, Typed}.Turn(R"(
    input x: f32[2]
    first = Exp(x)
    held = Identity(x) after first
    y = Neg(held)
    return first, y)",
                           R"(
    first: f32[2] = Exp(x)
    ^0 = plait.Done(first)
    held: f32[2] = Identity(x) after ^0
    y: f32[2] = Neg(held)
    return first, y)");
}

TEST(Fold, MultipliesOutSquaresAndCubesUnlessTheExponentWidensTheResult) {
  kTypedFold.Turn(R"(
    input x: f32[2], n: i32[2]
    a = Pow(x, 2)
    b = Pow(x, i64[1]{3})
    c = Pow(x, f32[1,1]{2})
    d = Pow(x, 2.5)
    e = Pow(n, 2)
    return a, b, c, d, e)",
                  R"(
    a: f32[2] = Mul(x, x)
    %0: f32[2] = Mul(x, x)
    b: f32[2] = Mul(%0, x)
    c: f32[1,2] = Pow(x, c2)
    d: f32[2] = Pow(x, 2.5)
    e: i32[2] = Pow(n, 2)
    return a, b, c, d, e)");
}

TEST(Fold, BlamesTheOpThatCannotBeComputed) {
  kFold.Refuse("y = Div([1], [0]) \n return y", R"(op "y" (Div): integer division by zero)");
}

const Passes kMerge = {EliminateCommonSubexpressions};

TEST(CommonSubexpressions, MergesWholeChainsAndSeesThroughEqualConstants) {
  kMerge.Turn(R"(
    input x: f32[2]
    a = Mul(x, 2)
    b = Mul(x, 2)
    c = Softmax(a)
    d = Softmax(b) {axis=-1}
    y = Add(c, d)
    return y, b)",
              R"(
    a = Mul(x, 2)
    c = Softmax(a)
    y = Add(c, c)
    return y, a)");
}

TEST(CommonSubexpressions, KeepsOpsThatDifferInAnyWay) {
  const auto keeps = [](const std::string& a, const std::string& b) {
    SCOPED_TRACE(b);
    kMerge.Keep("input x: f32[2,2] \n e = Exp(x) \n" + a + "\n" + b + "\n return a, b, e");
  };
  keeps("a = Softmax(x) {axis=0}", "b = Softmax(x) {axis=1}");
  keeps("a = Sub(x, e)", "b = Sub(e, x)");
  keeps("a = Mul(x, 0)", "b = Mul(x, -0)");
  keeps("a = Pow(x, 0)", "b = Pow(x, i32[]{0})");
  keeps("a = Mul(x, f32[2,1])", "b = Mul(x, f32[1,2])");
  keeps("a = Split(x)", "b, c = Split(x)");
  keeps("a = Neg(x)", "b = Neg(x) after e");
  keeps("a = Neg(x)", "b = Neg(x) on cuda:0");
  keeps("a = RandomNormalLike(x)", "b = RandomNormalLike(x)");
}

const Passes kFoldNorm = {FoldBatchNorm};

TEST(FoldBatchNorm, ScalesTheWeightsAndShiftsTheBias) {
  Graph graph = *GraphOf(ProgramOf(R"(
    input x: f32[1,1,4]
    constant scale = f32[2]{4,9}, shift = f32[2]{1,2}, mean = f32[2]{3,5}, variance = f32[2]{3,8}
    t = Conv(x, f32[2,1,2]{1,2,3,4}, f32[2]{10,20}) {strides=[2]}
    y = BatchNormalization(t, scale, shift, mean, variance) {epsilon=1.0}
    return y)"));
  ASSERT_TRUE(FoldBatchNorm(graph).ok());
  ASSERT_EQ(graph.ops.size(), 1);
  const OpHandle& conv = graph.ops[0];
  EXPECT_TRUE(Identical(*graph.constant(conv.inputs[1]), TensorOf("f32[2,1,2]{2,4,9,12}")));
  EXPECT_TRUE(Identical(*graph.constant(conv.inputs[2]), TensorOf("f32[2]{15,47}")));
  EXPECT_EQ(conv.attrs.IntList("strides"), Ints{2});
  EXPECT_EQ(conv.origins, Origins({0, 1}));
}

TEST(FoldBatchNorm, NeedsFiniteFloat32ConstantsAndAnUnsharedConvolution) {
  const auto keeps = [](const std::string& conv, const std::string& norm) {
    SCOPED_TRACE(conv + "; " + norm);
    kFoldNorm.Keep(R"(
      input x: f32[1,1,4], fed_weights: f32[2,1,1], fed: f32[2]
      constant w = f32[2,1,1], v = f32[2]{1,1}, h = f16[2]{1,1}
      t = )" + conv +
                   "\n y = BatchNormalization" + norm + "\n return y");
  };
  keeps("Conv(x, fed_weights)", "(t, v, v, v, v)");
  keeps("Conv(x, w, fed)", "(t, v, v, v, v)");
  keeps("Conv(x, w)", "(t, v, v, fed, v)");
  keeps("Conv(x, f16[2,1,1])", "(t, h, h, h, h)");
  keeps("Conv(x, w)", "(t, v, v, v, f32[2]{0,1}) {epsilon=0.0}");
  keeps("Conv(x, w)", "(t, v, v, v, v) \n return t");
  // These are errors, which folding would hide.
  keeps("Conv(x, w)", "(t, v, v, v, f32[1]{1})");
  keeps("Conv(x, w)", "(t, v, v, v, v) {spatial=0}");
}

TEST(Decompose, ReplacesOnlyTheCompositesThatHaveNoKernel) {
  const auto decompose = [](Graph& graph) {
    return Decompose(graph, [](const OpContext& op) { return op.dtype(0) == DType::kFloat32; });
  };
  Passes{Typed, decompose}.Turn(R"(
    input x: f32[1,2,3], d: f64[1,2,3]
    a = GlobalMaxPool(x)
    b = GlobalMaxPool(d)
    c = Neg(b)
    return a, c)",
                                R"(
    a: f32[1,2,1] = GlobalMaxPool(x)
    b: f64[1,2,1] = ReduceMax(d, [2])
    c: f64[1,2,1] = Neg(b)
    return a, c)");
}

TEST(Decompose, UndoesFusionAllTheWayDown) {
  const auto decompose = [](Graph& graph) {
    return Decompose(graph, [](const OpContext&) { return false; });
  };
  Passes{Typed, FuseMatMulTransposes, FuseEpilogues, decompose, Fold}.Turn(R"(
    input x: f32[2,3], w: f32[4,3]
    t = Gemm(x, w) {transB=1}
    y = Gelu(t)
    return y)",
                                                                           R"(
    %0: f32[3,4] = Transpose(w) {perm=[1,0]}
    %1: f32[2,4] = MatMul(x, %0)
    %2: f32[2,4] = Mul(%1, 0.707107)
    %3: f32[2,4] = Erf(%2)
    %4: f32[2,4] = Mul(%1, 0.5)
    %5: f32[2,4] = Add(%3, 1)
    y: f32[2,4] = Mul(%4, %5)
    return y)");
}

}  // namespace
}  // namespace plait
