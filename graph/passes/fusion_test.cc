// The passes that make one op of several.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graph/passes/passes.h"
#include "graph/testing.h"
#include "gtest/gtest.h"
#include "ops/region.h"

namespace plait {
namespace {

std::string Edit(std::string_view program, std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(program, {{from, to}});
}

const Passes kGelu = {Typed, RecognizeGelu};

constexpr std::string_view kSpelledGelu = R"(
    input x: f32[3], other: f32[3]
    scaled = Div(x, 1.4142135)
    erf = Erf(scaled)
    gate = Add(erf, 1)
    t = Mul(x, gate)
    y = Mul(t, 0.5)
    return y)";

TEST(RecognizeGelu, FindsTheFactorsInAnyOrder) {
  constexpr std::string_view kFound = "y: f32[3] = Gelu(x) \n return y";
  kGelu.Turn(kSpelledGelu, kFound);
  kGelu.Turn(Edit(kSpelledGelu, "Div(x, 1.4142135)", "Mul(0.70710678, x)"), kFound);
  kGelu.Turn(Edit(kSpelledGelu, "(erf, 1)", "(f32[1]{1}, erf)"), kFound);
  kGelu.Turn(Edit(Edit(kSpelledGelu, "(x, gate)", "(0.5, x)"), "(t, 0.5)", "(gate, t)"), kFound);
}

TEST(RecognizeGelu, LeavesNearMisses) {
  kGelu.Keep(Edit(kSpelledGelu, "1.4142135", "1.414"));
  kGelu.Keep(Edit(kSpelledGelu, "(x, 1.4142135)", "(1.4142135, x)"));
  kGelu.Keep(Edit(kSpelledGelu, "Div(x", "Div(other"));
  kGelu.Keep(Edit(kSpelledGelu, "Add", "Sub"));
  kGelu.Keep(Edit(kSpelledGelu, "0.5", "0.25"));
  kGelu.Keep(Edit(kSpelledGelu, "0.5", "f32[1,1]{0.5}"));
  kGelu.Keep(Edit(kSpelledGelu, "return y", "return y, gate"));
}

const Passes kHoist = {Typed, HoistProducts};

constexpr std::string_view kTwoSteps = R"(
    input x: f32[3,2,4], w: f32[4,5], v: f32[4,5], bias: f32[5]
    x0 = Gather(x, i64[]{0}) {axis=1}
    x1 = Gather(x, i64[]{-1}) {axis=1}
    y0 = Gemm(x0, w, bias)
    y1 = Gemm(x1, w, bias)
    return y0, y1)";

TEST(HoistProducts, MultipliesAllTheStepsAtOnce) {
  kHoist.Turn(kTwoSteps, R"(
    %0: f32[2,3,4] = Transpose(x) {perm=[1,0,2]}
    %1: f32[6,4] = Reshape(%0, [6,4])
    %2: f32[6,5] = MatMul(%1, w)
    %3: f32[2,3,5] = Reshape(%2, [2,3,5])
    %4: f32[6,5] = Reshape(%3, [6,5])
    %5: f32[6,5] = Add(%4, bias)
    %6: f32[2,3,5] = Reshape(%5, [2,3,5])
    y0: f32[3,5] = Gather(%6, 0)
    y1: f32[3,5] = Gather(%6, 1)
    return y0, y1)");
}

TEST(HoistProducts, LeavesStepsThatDifferOrLeaveGaps) {
  kHoist.Keep(Edit(kTwoSteps, "[3,2,4]", "[3,3,4]"));
  kHoist.Keep(Edit(kTwoSteps, "[3,2,4]", "[30,2,4]"));
  kHoist.Keep(Edit(kTwoSteps, "x1, w", "x1, v"));
  kHoist.Keep(Edit(kTwoSteps, "{-1}", "{-2}"));
}

const Passes kLayerNorm = {Typed, RecognizeLayerNorm};

constexpr std::string_view kSpelledNorm = R"(
    input x: f32[3,3], other: f32[3,3], scale: f32[3], bias: f32[3]
    mean = ReduceMean(x, [-1])
    centred = Sub(x, mean)
    square = Pow(centred, 2)
    variance = ReduceMean(square, [1])
    padded = Add(variance, 0.25)
    deviation = Sqrt(padded)
    normal = Div(centred, deviation)
    scaled = Mul(scale, normal)
    y = Add(scaled, bias)
    return y)";

TEST(RecognizeLayerNorm, TakesInTheScaleAndTheBias) {
  kLayerNorm.Turn(kSpelledNorm, R"(
    y: f32[3,3] = LayerNormalization(x, scale, bias) {epsilon=0.25}
    return y)");
}

TEST(RecognizeLayerNorm, LeavesAScaleThatIsNotOneForEachColumn) {
  kLayerNorm.Turn(Edit(kSpelledNorm, "scale: f32[3]", "scale: f32[3,1]"), R"(
    normal: f32[3,3] = LayerNormalization(x, [1,1,1]) {epsilon=0.25}
    scaled: f32[3,3] = Mul(scale, normal)
    y: f32[3,3] = Add(scaled, bias)
    return y)");
}

TEST(RecognizeLayerNorm, StillComputesTheStepsThatAreReturned) {
  kLayerNorm.Turn(Edit(kSpelledNorm, "return y", "return y, mean, scaled"), R"(
    mean: f32[3,1] = ReduceMean(x, [-1])
    scaled: f32[3,3] = LayerNormalization(x, scale) {epsilon=0.25}
    y: f32[3,3] = Add(scaled, bias)
    return y, mean, scaled)");
}

TEST(RecognizeLayerNorm, LeavesNearMisses) {
  kLayerNorm.Keep(Edit(kSpelledNorm, "[-1]", "[0]"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "[1])", "[0,1])"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "[-1])", "[-1]) {keepdims=0}"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "ReduceMean(x", "ReduceMean(other"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "Sub(x, mean)", "Sub(mean, x)"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "Pow(centred", "Pow(x"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "0.25", "f32[3,1]"));
  kLayerNorm.Keep(Edit(kSpelledNorm, "0.25", "f32[1,1,1]{0.25}"));
  kLayerNorm.Keep(Edit(Edit(kSpelledNorm, "f32", "f64"), "0.25", "f64[]{0.25}"));
}

TEST(RecognizeLayerNorm, NeverReplacesAScaleOrPutsOneAfterABias) {
  const std::string inputs = "input x: f32[2,3], v: f32[3]\n";
  kLayerNorm.Keep(inputs + "t = LayerNormalization(x, v) \n y = Mul(t, v) \n return y");
  kLayerNorm.Keep(inputs +
                  "t = LayerNormalization(x, f32[3]{1,1,1}, v) \n y = Mul(t, v) \n return y");
}

const Passes kElementwise = {Typed, FuseElementwise};

TEST(FuseElementwise, FusesADiamondWithItsComparison) {
  kElementwise.Turn(R"(
    input x: f32[2,3], b: f32[3]
    t = Add(x, b)
    y = LeakyRelu(t) {alpha=0.5}
    return y)",
                    R"(
    y: f32[2,3] = plait.Elementwise($1 = Add(x, b); Where(Greater($1, 0), $1, Mul($1, 0.5)))
    return y)");
}

TEST(FuseElementwise, ReadsAConditionFromOutsideAsFloats) {
  kElementwise.Turn("input c: bool[2], x: f32[2] \n y = Where(c, x, 0) \n return y", R"(
    %0: f32[2] = Cast(c) {to=1}
    y: f32[2] = plait.Elementwise(Where(%0, x, 0))
    return y)");
}

TEST(FuseElementwise, NeverRepeatsWork) {
  const std::string inputs = "input x: f32[2,3], b: f32[3] \n state s: f32[2,3]\n";
  kElementwise.Keep(inputs + "t = Exp(b) \n y = Add(x, t) \n return y");
  kElementwise.Keep(inputs + "t = Exp(x) \n y = Neg(t) \n return y, t");
  kElementwise.Keep(inputs + "s = Exp(x) \n y = Neg(s) \n return y");
  kElementwise.Keep(inputs + "t = Exp(x) \n y = Neg(t) \n z = Abs(t) \n return y, z");
  kElementwise.Keep(inputs + "t = Exp(x) \n u = Softmax(t) \n y = Add(t, u) \n return y");
}

TEST(FuseElementwise, LeavesWhatARegionCannotHold) {
  const std::string inputs = "input x: f32[2], d: f64[2]\n";
  kElementwise.Keep(inputs + "t = Relu(d) \n y = Neg(t) \n return y");
  kElementwise.Keep(inputs + "t = Relu(x) \n y = Less(t, x) \n return y");
  kElementwise.Keep(inputs + "t = Relu(x) \n y = Max(t, x, x) \n return y");
  kElementwise.Keep(inputs + "t = Relu(x) \n y = Gelu(t) {approximate=\"tanh\"} \n return y");
  kElementwise.Keep(inputs + "t = Relu(x) on cuda:0 \n y = Neg(t) \n return y");
  kElementwise.Keep(inputs + "e = Neg(d) \n t = Relu(x) after e \n y = Neg(t) \n return y");
}

const Passes kEpilogues = {Typed, PropagateLayout, FuseMatMulTransposes, FuseEpilogues};

TEST(FuseEpilogues, TakesBiasResidualAndActivation) {
  kEpilogues.Turn(R"(
    input x: f32[2,3], w: f32[3,3], b: f32[3]
    t = Gemm(x, w, b)
    t = Sub(x, t)
    y = Relu(t)
    return y)",
                  R"(
    y: f32[2,3] = plait.MatMul(x, w) then Relu(Sub(x, Add($, b)))
    return y)");
}

TEST(FuseEpilogues, OfTwoProductsTheLaterTakesTheEarlier) {
  kEpilogues.Turn(R"(
    input x: f32[2,2], w: f32[2,2]
    a = MatMul(x, w)
    b = MatMul(w, x)
    y = Add(a, b)
    return y)",
                  R"(
    a: f32[2,2] = plait.MatMul(x, w)
    y: f32[2,2] = plait.MatMul(w, x) then Add(a, $)
    return y)");
}

TEST(FuseEpilogues, LeavesAProductThatIsSharedBroadcastOrCompared) {
  const std::string product = "input x: f32[2,2], wide: f32[3,2,2] \n t = MatMul(x, x)\n";
  kEpilogues.Keep(product + "y = Relu(t) \n return y, t");
  kEpilogues.Keep(product + "y = Add(t, wide) \n return y");
  kEpilogues.Keep(product + "y = Less(t, x) \n return y");
}

TEST(FuseEpilogues, AConvolutionTakesAnOperandThatVariesOverAllOfItsPixelsOrNone) {
  constexpr std::string_view kProgram = R"(
    input x: f32[1,2,3,4], w: f32[2,1,1,1]
    t = Conv(x, w) {group=2}
    y = Add(t, f32[1,2,3,4])
    return y)";
  kEpilogues.Turn(kProgram, R"(
    %0: f32[1,3,4,2] = Transpose(x) {perm=[0,2,3,1]}
    %1: f32[2,1,1,1] = Transpose(w) {perm=[0,2,3,1]}
    %2: f32[1,3,4,2] = plait.Conv(%0, %1) {group=2, weights_last=1} then Add($, f32[1,3,4,2])
    y: f32[1,2,3,4] = Transpose(%2) {perm=[0,3,1,2]}
    return y)");
  kEpilogues.Keep(Edit(kProgram, "t, f32[1,2,3,4]", "t, f32[3,1]"));
}

TEST(Fusion, CutsALongChainIntoRegionsThatFit) {
  std::string program = "input x: f32[2,2] \n t = MatMul(x, x)\n";
  for (int i = 0; i < 50; ++i) absl::StrAppend(&program, "t = Add(t, ", i, ")\n");
  for (int i = 0; i < 50; ++i) absl::StrAppend(&program, "t = Tanh(t)\n");
  Graph graph = *GraphOf(ProgramOf(program + "return t"));
  for (const auto pass : {Typed, FuseMatMulTransposes, FuseEpilogues, FuseElementwise}) {
    ASSERT_TRUE(pass(graph).ok());
  }
  size_t instructions = 0;
  for (const OpHandle& op : graph.ops) {
    const OpContext context = graph.ContextOf(op);
    const Region region = op.Is("plait.MatMul") ? EpilogueOf(context) : *AsRegion(context);
    EXPECT_LE(region.inputs, kMaxRegionInputs);
    EXPECT_LE(region.code.size(), kMaxRegionInstructions);
    instructions += region.code.size();
  }
  EXPECT_EQ(instructions, 100);
  EXPECT_EQ(graph.ops.size(), 6);
}

bool AnyKernel(const OpContext& /*op*/) { return true; }

const Passes kChains = {Typed, PropagateLayout, FuseEpilogues,
                        [](Graph& graph) { return FuseConvChains(graph, AnyKernel); }};

constexpr std::string_view kSeparable = R"(
    input x: f32[1,2,4,4]
    t = Conv(x, f32[2,1,3,3]) {group=2, auto_pad="SAME_UPPER"}
    u = Relu(t)
    y = Conv(u, f32[3,2,1,1])
    return y)";

TEST(FuseConvChains, JoinsConvolutionsThatFeedOnlyEachOther) {
  kChains.Turn(kSeparable, R"(
    %0: f32[1,4,4,2] = Transpose(x) {perm=[0,2,3,1]}
    %1: f32[1,4,4,3] = plait.ConvChain(plait.Conv(%0, c0) {dilations=[1,1], group=2, pads=[1,1,1,1], strides=[1,1]} then Relu($) | plait.Conv($, c1) {dilations=[1,1], pads=[0,0,0,0], strides=[1,1]})
    y: f32[1,3,4,4] = Transpose(%1) {perm=[0,3,1,2]}
    return y)");
  kChains.Keep(Edit(kSeparable, "return y", "return y, u"));
}

const Passes kShuffles = {Typed, [](Graph& graph) { return FuseShuffles(graph, AnyKernel); }};

constexpr std::string_view kShuffle = R"(
    input a: f32[5,3], b: f32[5,3]
    whole = Concat(a, b) {axis=1}
    cut = Reshape(whole, [5,2,3])
    swapped = Transpose(cut) {perm=[0,2,1]}
    mixed = Reshape(swapped, [5,6])
    y, z = Split(mixed, [2,4]) {axis=1}
    return y, z)";

TEST(FuseShuffles, PicksEachPieceFromTheFirstInputs) {
  kShuffles.Turn(kShuffle, R"(
    y: f32[5,2] = plait.PickColumns(a, b) {columns=[0,3]}
    z: f32[5,4] = plait.PickColumns(a, b) {columns=[1,4,2,5]}
    return y, z)");
  kShuffles.Keep(Edit(kShuffle, "[0,2,1]", "[1,0,2]"));
  kShuffles.Keep(Edit(kShuffle, "[5,2,3]", "[2,5,3]"));
}

}  // namespace
}  // namespace plait
