#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

const Passes kLayout = {Typed, PropagateLayout};

TEST(Layout, ImagesStayChannelsLastFromLayerToLayer) {
  kLayout.Turn(R"(
    input x: f32[1,2,6,6], w: f32[3,2,3,3], b: f32[3]
    conv = Conv(x, w, b)
    relu = Relu(conv)
    y = MaxPool(relu) {kernel_shape=[2,2]}
    return y)",
               R"(
    %0: f32[1,6,6,2] = Transpose(x) {perm=[0,2,3,1]}
    %1: f32[3,3,3,2] = Transpose(w) {perm=[0,2,3,1]}
    %2: f32[1,4,4,3] = plait.Conv(%0, %1) {weights_last=1}
    %3: f32[1,4,4,3] = Add(%2, b)
    %4: f32[1,4,4,3] = Relu(%3)
    %5: f32[1,3,3,3] = plait.MaxPool(%4) {kernel_shape=[2,2]}
    y: f32[1,3,3,3] = Transpose(%5) {perm=[0,3,1,2]}
    return y)");
}

TEST(Layout, LeavesWindowsThatTheTunedKernelsDoNotTake) {
  kLayout.Keep("input x: f64[1,2,4], w: f64[3,2,1] \n y = Conv(x, w) \n return y");
  kLayout.Keep("input x: f32[0,2,4], w: f32[3,2,1] \n y = Conv(x, w) \n return y");
  kLayout.Keep("input x: f32[1,0,4], w: f32[3,0,1] \n y = Conv(x, w) \n return y");
  kLayout.Keep("input x: f32[1,2,4] \n y, at = MaxPool(x) {kernel_shape=[2]} \n return y, at");
  kLayout.Keep("input x: f32[1,2,2,2,2] \n y = AveragePool(x) {kernel_shape=[2,2,2]} \n return y");
}

TEST(Layout, TranspositionsMergeOrCancel) {
  kLayout.Turn(R"(
    input x: f32[2,3,4]
    t = Transpose(x) {perm=[1,2,0]}
    merged = Transpose(t)
    cancelled = Transpose(t) {perm=[2,0,1]}
    return merged, cancelled)",
               R"(
    merged: f32[2,4,3] = Transpose(x) {perm=[0,2,1]}
    return merged, x)");
}

TEST(Layout, ATranspositionThatWaitsStaysWhereItIs) {
  kLayout.Keep(R"(
    input x: f32[2,3]
    e = Exp(x)
    t = Transpose(x) after e
    y = Relu(t)
    return y)");
}

TEST(Layout, ConstantsAndSmallerOperandsFollowAnElementwiseOp) {
  kLayout.Turn(R"(
    input x: f32[2,3], row: f32[2]
    t = Transpose(x)
    t = Mul(t, f32[3,2])
    t = Sub(row, t)
    y = Max(t, 0)
    return y)",
               R"(
    %0: f32[2,3] = Mul(x, f32[2,3])
    %1: f32[1,2] = Reshape(row, [1,2])
    %2: f32[2,1] = Transpose(%1) {perm=[1,0]}
    %3: f32[2,3] = Sub(%2, %0)
    %4: f32[2,3] = Max(%3, 0)
    y: f32[3,2] = Transpose(%4) {perm=[1,0]}
    return y)");
}

TEST(Layout, SinksNothingAtTheCostOfAnotherTransposition) {
  kLayout.Keep("input x: f32[2,3], z: f32[3,2] \n t = Transpose(x) \n y = Add(t, z) \n return y");
  kLayout.Keep(R"(
    input x: f32[2,3], z: f32[3,2]
    t = Transpose(x)
    y = Concat(t, z) {axis=0}
    return y)");
}

TEST(Layout, RenumbersTheAxisOfConcatAndSplit) {
  kLayout.Turn(R"(
    input x: f32[2,3,4]
    t = Transpose(x) {perm=[2,0,1]}
    a, b = Split(t, [1,3])
    y = Concat(b, a) {axis=-3}
    return y)",
               R"(
    %0: f32[2,3,1], %1: f32[2,3,3] = Split(x, [1,3]) {axis=2}
    %2: f32[2,3,4] = Concat(%1, %0) {axis=2}
    y: f32[4,2,3] = Transpose(%2) {perm=[2,0,1]}
    return y)");
}

TEST(Layout, SpellsOutTheAxesThatSliceAndPadLeaveImplicit) {
  kLayout.Turn(R"(
    input x: f32[2,3,4]
    t = Transpose(x) {perm=[2,0,1]}
    t = Slice(t, [3], [0], _, [-1])
    y = Pad(t, [1,0,0,0,0,2])
    return y)",
               R"(
    %0: f32[2,3,3] = Slice(x, [3], [0], [2], [-1])
    %1: f32[2,5,4] = Pad(%0, [1,0,0,0,0,2], _, [2,0,1])
    y: f32[4,2,5] = Transpose(%1) {perm=[2,0,1]}
    return y)");
}

TEST(Layout, ReducesBeforeItTransposes) {
  kLayout.Turn(R"(
    input x: f32[2,3,4]
    t = Transpose(x) {perm=[2,0,1]}
    y = ReduceSum(t, [-1]) {keepdims=0}
    return y)",
               R"(
    %0: f32[2,1,4] = ReduceSum(x, [1])
    %1: f32[4,2,1] = Transpose(%0) {perm=[2,0,1]}
    y: f32[4,2] = Reshape(%1, [4,2])
    return y)");
}

TEST(Layout, SoftmaxRunsAlongTheLastAxis) {
  kLayout.Turn(R"(
    input x: f32[2,3,4]
    t = Transpose(x) {perm=[0,2,1]}
    y = Softmax(t) {axis=1}
    return y)",
               R"(
    %0: f32[2,3,4] = Softmax(x)
    y: f32[2,4,3] = Transpose(%0) {perm=[0,2,1]}
    return y)");
  kLayout.Keep("input x: f64[2,3] \n y = Softmax(x) {axis=0} \n return y");
}

TEST(Layout, AChannelShuffleMovesOnlyTheChannels) {
  kLayout.Turn(R"(
    input x: f32[1,4,5,6]
    t = Transpose(x) {perm=[0,3,1,2]}
    t = Reshape(t, [1,2,3,4,5])
    t = Transpose(t) {perm=[0,2,1,3,4]}
    t = Reshape(t, [1,6,4,5])
    y = Transpose(t) {perm=[0,2,3,1]}
    return y)",
               R"(
    %0: f32[1,4,5,2,3] = Reshape(x, [1,4,5,2,3])
    %1: f32[1,4,5,3,2] = Transpose(%0) {perm=[0,1,2,4,3]}
    y: f32[1,4,5,6] = Reshape(%1, [1,4,5,6])
    return y)");
}

TEST(Layout, ReshapesMergeAndLetAnOpOnScalarsGoFirst) {
  kLayout.Turn(R"(
    input x: f32[2,6]
    t = Reshape(x, [12])
    t = Mul(t, 2)
    y = Unsqueeze(t, [0])
    return y)",
               R"(
    %0: f32[2,6] = Mul(x, 2)
    y: f32[1,12] = Reshape(%0, [1,12])
    return y)");
  kLayout.Keep("input x: f32[6] \n t = Reshape(x, [3,2]) \n y = Mul(t, f32[2]) \n return y");
}

const Passes kMatMul = {Typed, FuseMatMulTransposes};

TEST(MatMulTransposes, ReadsAndWritesThroughThoseThatKeepRowsWhole) {
  kMatMul.Turn(R"(
    input a: f32[3,2,4], b: f32[5,2,4]
    at = Transpose(a) {perm=[1,0,2]}
    bt = Transpose(b) {perm=[1,2,0]}
    t = MatMul(at, bt)
    y = Transpose(t) {perm=[1,0,2]}
    return y)",
               R"(
    y: f32[3,2,5] = plait.MatMul(a, b) {perm_a=[1,0,2], perm_b=[1,2,0], perm_y=[1,0,2]}
    return y)");
}

TEST(MatMulTransposes, ATransposedResultSwapsTheOperands) {
  kMatMul.Turn(R"(
    input a: f32[4,3], b: f32[4,5]
    at = Transpose(a)
    t = MatMul(at, b)
    y = Transpose(t)
    return y)",
               R"(
    y: f32[5,3] = plait.MatMul(b, a) {perm_a=[1,0]}
    return y)");
}

TEST(MatMulTransposes, LeavesThatOfAResultThatIsAlsoUsedAsItIs) {
  kMatMul.Turn(R"(
    input a: f32[2,3,4], b: f32[4,5]
    t = MatMul(a, b)
    y = Transpose(t) {perm=[1,0,2]}
    return y, t)",
               R"(
    t: f32[2,3,5] = plait.MatMul(a, b)
    y: f32[3,2,5] = Transpose(t) {perm=[1,0,2]}
    return y, t)");
}

TEST(MatMulTransposes, VectorsBecomeMatrices) {
  kMatMul.Turn("input v: f32[3] \n y = MatMul(v, v) \n return y", R"(
    %0: f32[1,3] = Reshape(v, [1,3])
    %1: f32[3,1] = Reshape(v, [3,1])
    %2: f32[1,1] = plait.MatMul(%0, %1)
    y: f32[] = Reshape(%2, [])
    return y)");
}

TEST(MatMulTransposes, LeavesOtherDTypesAndEmptyProducts) {
  kMatMul.Keep("input a: i32[2,2] \n y = MatMul(a, a) \n return y");
  kMatMul.Keep(
      "input a: f32[4,0], b: f32[0,4] \n y = MatMul(a, b) \n z = MatMul(b, a) \n return y, z");
}

}  // namespace
}  // namespace plait
