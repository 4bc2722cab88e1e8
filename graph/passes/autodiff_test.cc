// The shape of the backward pass. tests/gradients_test.cc checks its numbers.

#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

const Passes kBackward = {WatchVariables, Typed, CropFilters, Differentiate};

TEST(Differentiate, ChecksTheResultAndEachGradient) {
  kBackward.Turn(R"(
    input x: f32[2], w: f32[]
    y = Mul(x, w)
    dw = plait.Gradient(y, w)
    return dw)",
                 R"(
    y: f32[2] = Mul(x, w)
    %0: bool[] = plait.RequireFinite(y) {message="\"y\" is not finite"}
    %1: f32[2] = Mul([1,1], x)
    %2: f32[1] = ReduceSum(%1, [0])
    dw: f32[] = Reshape(%2, [])
    %3: bool[] = plait.RequireFinite(dw) {message="the gradient of \"w\" is not finite"}
    return dw)");
}

TEST(Differentiate, JoinsTheProductsOfASharedMatrix) {
  kBackward.Turn(R"(
    input a: f32[2,3], b: f32[1,3], w: f32[3,4], dp: f32[2,4], dq: f32[1,4]
    p = MatMul(a, w)
    q = MatMul(b, w)
    dw = plait.Gradient(p, dp, q, dq, w) {check_finite=0}
    return dw)",
                 R"(
    %0: f32[3,3] = Concat(b, a) {axis=0}
    %1: f32[3,3] = Transpose(%0) {perm=[1,0]}
    %2: f32[3,4] = Concat(dq, dp) {axis=0}
    dw: f32[3,4] = MatMul(%1, %2)
    return dw)");
}

TEST(Differentiate, LaysTheSlicesOfOneValueSideBySide) {
  kBackward.Turn(R"(
    input x: f32[5], dp: f32[2], dq: f32[2]
    p = Slice(x, [0], [2])
    q = Slice(x, [3], [5])
    dx = plait.Gradient(p, dp, q, dq, x) {check_finite=0}
    return dx)",
                 R"(
    dx: f32[5] = Concat(dp, [0], dq) {axis=0}
    return dx)");
}

TEST(Differentiate, MergesTheLookupsInOneTable) {
  kBackward.Turn(R"(
    input table: f32[9,2], i: i64[3], j: i64[1], dp: f32[3,2], dq: f32[1,2]
    p = Gather(table, i)
    q = Gather(table, j)
    d = plait.Gradient(p, dp, q, dq, table) {check_finite=0}
    return d)",
                 R"(
    %0: i64[4] = Concat(j, i) {axis=0}
    %1: f32[4,2] = Concat(dq, dp) {axis=0}
    %2: i64[4], %3: f32[4,2] = plait.MergeRows(%0, %1) {size=9}
    d: f32[9,2] = plait.SpreadRows(%2, %3) {size=9}
    return d)");
}

TEST(CropFilters, KeepsOnlyTheTapsThatMeetTheImage) {
  kBackward.Turn(R"(
    input x: f32[1,1,1], w: f32[1,1,3]
    y = Conv(x, w) {pads=[1,1]}
    dw = plait.Gradient(y, w) {check_finite=0}
    return y)",
                 R"(
    %0: f32[1,1,1] = Slice(w, [1], [2], [2])
    y: f32[1,1,1] = Conv(x, %0) {dilations=[1], pads=[0,0], strides=[1]}
    return y)");
}

TEST(RepeatCheapOps, GivesEachReaderItsOwn) {
  const Passes passes = {Typed, RepeatCheapOps, FuseElementwise};
  passes.Turn(R"(
    input x: f32[64,64], mean: f32[64]
    t = Sub(x, mean)
    a = Relu(t)
    b = Mul(t, t)
    return a, b)",
              R"(
    a: f32[64,64] = plait.Elementwise(Relu(Sub(x, mean)))
    b: f32[64,64] = plait.Elementwise($1 = Sub(x, mean); Mul($1, $1))
    return a, b)");
}

TEST(FuseSums, TakesTheRegionThatOnlyItReads) {
  const Passes passes = {Typed,
                         [](Graph& graph) { return FuseSums(graph, [](auto&) { return true; }); }};
  passes.Turn(R"(
    input x: f32[2,3], w: f32[3]
    t = Mul(x, w)
    y = ReduceMean(t, [0]) {keepdims=0}
    return y)",
              R"(
    %0: f32[1,3] = plait.Sum(Mul(x, w)) {axes=[0], mean=1}
    y: f32[3] = Reshape(%0, [3])
    return y)");
}

}  // namespace
}  // namespace plait
