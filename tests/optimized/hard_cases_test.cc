// Small graphs of the kinds that optimisers and vector kernels are known to get wrong.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

using Texts = std::initializer_list<std::string_view>;

std::vector<Tensor> TensorsOf(Texts texts) {
  std::vector<Tensor> tensors;
  for (std::string_view text : texts) tensors.push_back(TensorOf(text));
  return tensors;
}

void ExpectElements(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(RelativeError(actual, expected), 0)
      << actual.type().ToString() << " " << testing::PrintToString(actual.ToDoubles());
}

// Runs `program` with `inputs` fed, and again with them as constants, which are folded. `nested` is
// its second block.
void ExpectResults(std::string_view text, Texts inputs, Texts results,
                   std::string_view nested = "") {
  const std::vector<Tensor> feeds = TensorsOf(inputs);
  const std::vector<Tensor> expected = TensorsOf(results);
  Program fed = ProgramOf(text);
  if (!nested.empty()) fed.blocks.push_back(ProgramOf(nested).blocks[0]);
  Program folded = fed;
  for (size_t i = 0; const Input& input : std::exchange(folded.blocks[0].inputs, {})) {
    folded.constants.push_back({input.name, feeds[i++]});
  }
  ForEachVariant([&](KernelTier tier) {
    for (const auto& actual : {RunOnce(fed, tier, feeds), RunOnce(folded, tier, {})}) {
      ASSERT_TRUE(actual.ok()) << actual.status();
      ASSERT_EQ(actual->size(), expected.size());
      for (size_t i = 0; i < expected.size(); ++i) ExpectElements((*actual)[i], expected[i]);
    }
  });
}

TEST(HardCases, AnIdentityPermutationTransposesNothing) {
  ExpectResults(R"(
    input x: f32[2,2], w: f32[2,2]
    same_x = Transpose(x) {perm=[0,1]}
    same_w = Transpose(w) {perm=[0,1]}
    y = Gemm(same_x, same_w, f32[2]{10,20})
    return y)",
                {"f32[2,2]{1,2,3,4}", "f32[2,2]{0,1,2,3}"}, {"f32[2,2]{14,27,18,35}"});
}

TEST(HardCases, CastsAreNotTransitive) {
  ExpectResults(R"(
    input x: f32[2]
    half = Cast(x) {to=10}
    y = Cast(half) {to=1}
    return y)",
                {"f32[2]{1e-12,123456.7}"}, {"f32[2]{0,inf}"});
}

TEST(HardCases, AGraphOfNoOpsReturnsBuffersOfItsOwn) {
  const Program program = ProgramOf(R"(
    input x: f32[3]
    same = Identity(x)
    t = Mul(same, 1)
    y = Add(t, 0)
    return y, same, same)");
  ForEachVariant([&](KernelTier tier) {
    const Tensor x = TensorOf("f32[3]{1,-2,3}");
    const auto results = RunOnce(program, tier, {x});
    ASSERT_TRUE(results.ok()) << results.status();
    for (const Tensor& result : *results) {
      ExpectElements(result, TensorOf("f32[3]{1,-2,3}"));
      result.CopyFrom(TensorOf("f32[3]"));
    }
    ExpectElements(x, TensorOf("f32[3]{1,-2,3}"));
  });
}

TEST(HardCases, AScalarTimesAVectorOfOneHasARank) {
  ExpectResults(R"(
    input x: f32[]
    t = Mul(x, f32[1]{1})
    y = MatMul(t, f32[1,64])
    return y)",
                {"1"}, {"f32[64]"});
}

TEST(HardCases, FusionDoesNotAssumeFloat32) {
  ExpectResults(R"(
    input x: f64[4]
    t = Relu(x)
    y = Clip(t, f64[]{-1}, f64[]{1})
    return y)",
                {"f64[4]{-0.5,1e-300,0.1,2}"}, {"f64[4]{0,1e-300,0.1,1}"});
}

TEST(HardCases, FusionDoesNotAssumeABiasForEachChannel) {
  ExpectResults(R"(
    input x: f32[1,4,1,2]
    t = Conv(x, f32[4,2,1,1]{1,0,0,1,1,0,0,1}) {group=2}
    y = Add(t, f32[1,4,1,2]{10,20,30,40,50,60,70,80})
    return y)",
                {"f32[1,4,1,2]"}, {"f32[1,4,1,2]{10,21,32,43,54,65,76,87}"});
}

TEST(HardCases, AnIntermediateThatIsReturnedKeepsItsValue) {
  ExpectResults(R"(
    input x: f32[1,2]
    product = MatMul(x, f32[2,2]{1,0,0,-1})
    sum = Add(product, 1)
    y = Relu(sum)
    return product, sum, y)",
                {"f32[1,2]{2,3}"}, {"f32[1,2]{2,-3}", "f32[1,2]{3,-2}", "f32[1,2]{3,0}"});
}

TEST(HardCases, ACopyKeepsTheOldValues) {
  ExpectResults(R"(
    input x: f32[2]
    source = Neg(x)
    copy = Identity(source)
    source = Add(source, 1)
    return copy, source)",
                {"f32[2]{2,3}"}, {"f32[2]{-2,-3}", "f32[2]{-1,-2}"});
  ExpectResults(R"(
    state source: f32[2]
    copy = Identity(source)
    source = Add(source, 1)
    return copy, source)",
                {}, {"f32[2]{0,0}", "f32[2]{1,1}"});
}

TEST(HardCases, ABranchReturnsAnOuterValue) {
  ExpectResults(R"(
    input c: bool[], x: f32[2]
    y = If(c) {then_branch=1, else_branch=1}
    return y)",
                {"bool[]{1}", "f32[2]{3,4}"}, {"f32[2]{3,4}"}, "return x");
}

TEST(HardCases, ALoopOfNoTripsGivesAnEmptyTensor) {
  ExpectResults(R"(
    input n: i64[], x: f64[2]
    y, each = Loop(n, _, x) {body=1}
    return y, each)",
                {"i64[]{0}", "f64[2]{3,4}"}, {"f64[2]{3,4}", "f64[0,4]"}, R"(
    input i: i64[], c: bool[], h: f64[2]
    twice = Concat(h, h) {axis=0}
    return c, h, twice)");
}

TEST(HardCases, AnEmptyInnerDimensionGivesZeros) {
  ExpectResults(R"(
    input a: f32[4,0], b: f32[0,4]
    y = MatMul(a, b)
    return y)",
                {"f32[4,0]", "f32[0,4]"}, {"f32[4,4]{0,0,0,0, 0,0,0,0, 0,0,0,0, 0,0,0,0}"});
}

TEST(HardCases, ASliceStepsBackwards) {
  ExpectResults("input x: f32[10] \n y = Slice(x, [9], [0], [0], [-3]) \n return y", {"f32[10]"},
                {"f32[3]{9,6,3}"});
}

TEST(HardCases, AWindowThatOverhangsThePaddingCountsOnlyWhatItCovers) {
  const Program program = ProgramOf(R"(
    input x: f32[1,1,9]
    y = AveragePool(x) {kernel_shape=[7], strides=[3], pads=[3,3], ceil_mode=1, count_include_pad=1}
    return y)");
  ForEachVariant([&](KernelTier tier) {
    const auto results = RunOnce(program, tier, {TensorOf("f32[1,1,9]{7,7,7,7,7,7,7,7,7}")});
    ASSERT_TRUE(results.ok()) << results.status();
    EXPECT_THAT((*results)[0].span<const float>(),
                testing::Pointwise(testing::FloatEq(), {4.0F, 7.0F, 6.0F, 21.0F / 6}));
  });
}

TEST(HardCases, ANanAtAnyPositionSurvivesMinAndMax) {
  // Row i has its NaN in column i. That many columns fill several of the widest vectors and a tail.
  constexpr int64_t kSize = 67;
  const Tensor x = TensorOf(absl::StrCat("f32[", kSize, ",", kSize, "]"));
  for (int64_t i = 0; i < kSize; ++i) x.data<float>()[i * kSize + i] = NAN;
  const auto nans = [](const Tensor& t) {
    return std::ranges::count_if(t.ToDoubles(), [](double value) { return std::isnan(value); });
  };
  for (const char* op : {"Min(x, 9)", "Min(9, x)", "Max(x, 9)", "Max(9, x)", "Clip(x, 1, 9)",
                         "Relu(x)", "ReduceMax(x, [0])", "ReduceMax(x, [1])", "ReduceMin(x, [0])",
                         "ReduceMin(x, [1])", "MaxPool(image) {kernel_shape=[67]}"}) {
    SCOPED_TRACE(op);
    const Program program = ProgramOf(absl::StrCat(
        "input x: f32[67,67] \n image = Unsqueeze(x, [0]) \n y = ", op, "\n return y"));
    ForEachVariant([&](KernelTier tier) {
      const auto results = RunOnce(program, tier, {x});
      ASSERT_TRUE(results.ok()) << results.status();
      EXPECT_EQ(nans((*results)[0]), kSize);
    });
  }
}

TEST(HardCases, ANanSurvivesTheClampOfAProduct) {
  ExpectResults(R"(
    input x: f32[2,1]
    t = MatMul(x, f32[1,2]{1,-1})
    y = Clip(t, 0, 6)
    return y)",
                {"f32[2,1]{nan,inf}"}, {"f32[2,2]{nan,nan,6,0}"});
}

constexpr std::string_view kDivision = "input a: i64[3], b: i64[3] \n y = Div(a, b) \n return y";

TEST(HardCases, IntegersDoNotPassThroughFloats) {
  ExpectResults(kDivision, {"[9007199254740993,-9007199254740995,9223372036854775807]", "[1,2,-3]"},
                {"[9007199254740993,-4503599627370497,-3074457345618258602]"});
}

TEST(HardCases, IntegerDivisionByZeroIsAnError) {
  ForEachVariant([](KernelTier tier) {
    const auto results = RunOnce(ProgramOf(kDivision), tier, TensorsOf({"[1,2,3]", "[1,0,1]"}));
    EXPECT_THAT(results.status().message(), testing::AllOf(testing::HasSubstr("op \"y\" (Div)"),
                                                           testing::HasSubstr("by zero")));
  });
}

}  // namespace
}  // namespace plait
