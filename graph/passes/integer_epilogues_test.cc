#include "graph/passes/integer_epilogues.h"

#include <string>

#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

absl::Status KeepOnlyIntegerProducts(Graph& graph) {
  return Decompose(graph, [](const OpContext& op) { return op.def->name.starts_with("plait."); });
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

TEST(FuseIntegerEpilogues, TakesAQuantizationAndAReluThatItMakesNeedless) {
  const char* rectified = "t = Mul(s, f) \n t = Relu(t) \n";
  const auto quantized = [&](const char* operands) {
    return AfterIntegerProduct(rectified) + "y = QuantizeLinear(t, " + operands + ") \n return y";
  };
  kIntegerEpilogues.Turn(quantized("2, i8[]{-128}"), R"(
    y: i8[2,4] = plait.IntegerMatMul(a, b, za, zb, _, s, _, 2, -128)
    return y)");
  kIntegerEpilogues.Turn(quantized("2, i8[]{0}"), R"(
    t: f32[2,4] = plait.IntegerMatMul(a, b, za, zb, _, s)
    t@1: f32[2,4] = Relu(t)
    y: i8[2,4] = plait.Quantize(t@1, 2, 0)
    return y)");
}

TEST(FuseIntegerEpilogues, TransposesFloatsRatherThanTheirBytes) {
  const char* program = R"(
    input x: f32[3,2], s: f32[], z: u8[], b: u8[3,4]
    q = QuantizeLinear(x, s, z)
    a = Transpose(q)
    y = MatMulInteger(a, b, z, z)
    return y)";
  kIntegerEpilogues.Turn(program, R"(
    %0: f32[2,3] = Transpose(x) {perm=[1,0]}
    a: u8[2,3] = plait.Quantize(%0, s, z)
    y: i32[2,4] = plait.IntegerMatMul(a, b, z, z)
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
