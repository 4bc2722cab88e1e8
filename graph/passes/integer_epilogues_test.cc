#include "graph/passes/integer_epilogues.h"

#include <string>

#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

absl::Status KeepOnlyIntegerProducts(Graph& graph) {
  return Decompose(graph, [](const OpContext& op) { return op.def->name != "MatMulInteger"; });
}

const Passes kIntegerEpilogues = {Typed, KeepOnlyIntegerProducts, FuseIntegerEpilogues};

std::string AfterIntegerProduct(const char* ops) {
  return std::string(R"(
    input a: u8[2,3], b: i8[3,4], za: u8[], zb: i8[4], s: f32[4], c: f32[], rows: f32[2,1]
    p = MatMulInteger(a, b, za, zb)
    f = Cast(p) {to=1}
  )") + ops;
}

TEST(FuseIntegerEpilogues, TakesOneScaleAndOneBias) {
  kIntegerEpilogues.Turn(
      AfterIntegerProduct("t = Mul(s, f) \n t = Add(t, c) \n y = Add(t, s) \n return y"), R"(
    t@1: f32[2,4] = plait.IntegerMatMul(a, b, za, zb, _, s, c)
    y: f32[2,4] = Add(t@1, s)
    return y)");
}

TEST(FuseIntegerEpilogues, LeavesWhatIsSharedVariesByRowOrBroadcastsTheProduct) {
  kIntegerEpilogues.Keep(AfterIntegerProduct("y = Mul(f, s) \n return y, p"));
  kIntegerEpilogues.Keep(AfterIntegerProduct("y = Mul(f, f) \n return y"));
  kIntegerEpilogues.Keep(AfterIntegerProduct("y = Mul(f, rows) \n return y"));
  kIntegerEpilogues.Keep(AfterIntegerProduct("y = Mul(f, f32[1,1,4]) \n return y"));
  kIntegerEpilogues.Keep(AfterIntegerProduct("y = Add(f, s) \n return y"));
}

}  // namespace
}  // namespace plait
