#include "graph/passes/passes.h"
#include "graph/pipeline.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

absl::Status LowerPlainly(Graph& graph) {
  return Lower(graph, /*fuse=*/false, [](const OpContext&) { return false; });
}

const Passes kSparseLowering = {Simplify, Typed, LowerPlainly};

TEST(LowerSparse, ATranspositionOnlySwapsTheIndices) {
  kSparseLowering.Turn(R"(
    input v: f32[2], x: f32[3,5]
    s = plait.SparseFromCoo([1, 11], v, [3, 4])
    t = Transpose(s)
    y = MatMul(t, x)
    return y)",
                       R"(
    y: f32[4,5] = plait.SparseProduct([1,3], [0,2], v, x) {height=4}
    return y)");
}

TEST(LowerSparse, AnOpWithNoSparseFormGetsADenseOperand) {
  kSparseLowering.Turn(R"(
    input v: f32[2]
    s = plait.SparseFromCoo([1, 11], v, [3, 4])
    y = Exp(s)
    return y)",
                       R"(
    %0: f32[3,4] = plait.SparseSpread([0,2], [1,3], v, [3,4]) {implicit=1}
    y: f32[3,4] = Exp(%0)
    return y)");
}

TEST(LowerSparse, RefusesAtOnceToMakeALargeConstantDense) {
  Passes{Simplify}.Refuse(
      R"(
    s = plait.SparseFromCoo([1], f32[1], [100000, 100000])
    y = Exp(s)
    return y)",
      "op \"y\" (Exp): it needs the sparse f32[100000,100000] as a dense tensor, which is "
      "over the limit of 1 GiB. To make that all the same, use plait.SparseToDense");
}

}  // namespace
}  // namespace plait
