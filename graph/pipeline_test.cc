#include "graph/pipeline.h"

#include <string>
#include <vector>

#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

// Stands for a tier that has kernels for the fused ops but attention and chains, and for no other
// composite.
absl::Status LowerFused(Graph& graph) {
  return Lower(graph, /*fuse=*/true, [](const OpContext& op) {
    return op.def->name.starts_with("plait.") && op.def->name != "plait.Attention" &&
           op.def->name != "plait.ConvChain";
  });
}

const Passes kPipeline = {Simplify, Typed, LowerFused};

TEST(Pipeline, AResidualBlockBecomesTwoConvolutions) {
  kPipeline.Turn(R"(
    input x: f32[1,2,5,5]
    constant w = f32[2,2,3,3], ones = f32[2]{1,1}, zeros = f32[2]{0,0}
    t = Conv(x, w) {pads=[1,1,1,1]}
    t = BatchNormalization(t, ones, ones, zeros, ones)
    t = Relu(t)
    t = Conv(t, w) {pads=[1,1,1,1]}
    t = Add(t, x)
    t = Clip(t, 0, 6)
    y = GlobalAveragePool(t)
    return y)",
                 R"(
    %0: f32[1,5,5,2] = Transpose(x) {perm=[0,2,3,1]}
    %1: f32[1,5,5,2] = plait.Conv(%0, f32[2,2,3,3]) {pads=[1,1,1,1]} then Relu(Add($, [1,1]))
    %2: f32[1,5,5,2] = plait.Conv(%1, w) {pads=[1,1,1,1]} then Min(Max(Add($, %0), 0), 6)
    %3: f32[1,1,1,2] = ReduceMean(%2, [1,2])
    y: f32[1,2,1,1] = Transpose(%3) {perm=[0,3,1,2]}
    return y)");
}

TEST(Pipeline, AttentionNeedsNoTransposition) {
  kPipeline.Turn(R"(
    input q: f32[1,5,2,4], k: f32[1,5,2,4], v: f32[1,5,2,4]
    qt = Transpose(q) {perm=[0,2,1,3]}
    kt = Transpose(k) {perm=[0,2,3,1]}
    vt = Transpose(v) {perm=[0,2,1,3]}
    scores = MatMul(qt, kt)
    scaled = Mul(scores, 0.5)
    weights = Softmax(scaled)
    heads = MatMul(weights, vt)
    joined = Transpose(heads) {perm=[0,2,1,3]}
    y = Reshape(joined, [1,5,8])
    return y)",
                 R"(
    scaled: f32[1,2,5,5] = plait.MatMul(q, k) {perm_a=[0,2,1,3], perm_b=[0,2,3,1]} then Mul($, 0.5)
    weights: f32[1,2,5,5] = Softmax(scaled)
    %0: f32[1,5,2,4] = plait.MatMul(weights, v) {perm_b=[0,2,1,3], perm_y=[0,2,1,3]}
    y: f32[1,5,8] = Reshape(%0, [1,5,8])
    return y)");
}

TEST(Pipeline, AProductTakesItsBiasAndThenARegionThatReadsItTwice) {
  kPipeline.Turn(R"(
    input x: f32[2,3], w: f32[4,3], b: f32[4]
    t = Gemm(x, w, b) {transB=1}
    gate = Sigmoid(t)
    y = Mul(t, gate)
    return y)",
                 R"(
    y: f32[2,4] = plait.MatMul(x, w) {perm_b=[1,0]} then $1 = Add($, b); Mul($1, Sigmoid($1))
    return y)");
}

TEST(Pipeline, AnInputGivesAShapeOnlyIfItsElementsReachOne) {
  const Graph graph = *GraphOf(ProgramOf(R"(
    input x: f32[6], like: f32[2], columns: i64[1], indices: i64[1]
    rows = Shape(like)
    shape = Concat(rows, columns) {axis=0}
    t = Reshape(x, shape)
    y = Gather(t, indices)
    return y)"));
  EXPECT_EQ(ShapeGivingInputs(graph), std::vector{2});
}

TEST(Pipeline, HoldsInputsToTheirDeclarations) {
  const Graph graph = *GraphOf(ProgramOf("input x: f32[-1,2] \n return x"));
  const auto error = [&](std::string_view input) {
    return std::string(AssignTypes(graph, {TensorOf(input)}).status().message());
  };
  EXPECT_EQ(error("f32[0,2]"), "");
  EXPECT_EQ(error("f32[2,3]"),
            R"(input "x" has the wrong shape: expected f32[?,2], but got f32[2,3])");
  EXPECT_EQ(error("i32[2,2]"),
            R"(input "x" has the wrong dtype: expected f32[?,2], but got i32[2,2])");
}

TEST(Pipeline, RefusesWhatTheTypesShowToBeWrong) {
  kPipeline.Refuse("input x: f32[3] \n state s: f32[2] \n s = Neg(x)",
                   R"(state "s" is f32[2], but the last value assigned to it is f32[3])");
  kPipeline.Refuse("input x: f32[2,3] \n y = MatMul(x, x) \n return y",
                   R"(op "y" (MatMul): inner dimensions differ: "x" is f32[2,3], "x" is f32[2,3])");
  kPipeline.Refuse("state n: i64[1] \n y = ConstantOfShape(n) \n return y",
                   R"(op "y" (ConstantOfShape): the result's shape depends on elements that are )"
                   R"(only known during the run: "n" is i64[1])");
}

}  // namespace
}  // namespace plait
