// The matmul, convolution, normalization and random families.

#include <cmath>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "ops/reference/evaluate.h"
#include "ops/reference/philox.h"
#include "ops/testing.h"

namespace plait {
namespace {

TEST(MatMul, FollowsNumPy) {
  ExpectGives({"MatMul", {"f32[2,3]", "f32[3,2]"}}, "f32[2,2] 10 13 28 40");
  ExpectGives({"MatMul", {"i32[2] 1 -2", "i32[2,3]"}}, "i32[3] -6 -7 -8");
  ExpectGives({"MatMul", {"f16[3]", "f16[3]"}}, "f16[] 5");
  ExpectGives({"MatMul", {"f32[2,1,1,2]", "f32[2,2,1]"}}, "f32[2,2,1,1] 1 3 3 13");
  ExpectGives({"MatMul", {"f32[2,0]", "f32[0,2]"}}, "f32[2,2] 0 0 0 0");
  ExpectRefuses({"MatMul", {"f32[8,2]", "f32[3,4]"}},
                "inner dimensions differ: input 0 is f32[8,2], input 1 is f32[3,4]");
  ExpectRefuses({"MatMul", {"f32[2,1,1]", "f32[3,1,1]"}}, "batch dimensions do not broadcast");
}

TEST(MatMul, IsRightAcrossItsBlocks) {
  const Tensor a = ParseTensor("i64[19,131]");
  const Tensor b = ParseTensor("i64[131,133]");
  const std::vector<int64_t> product =
      reference::Evaluate(*FindOp("MatMul"), {a, b})->at(0).ToInts();
  std::vector<int64_t> expected(product.size());
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t k = 0; k < 131; ++k) expected[i] += (i / 133 * 131 + k) * (k * 133 + i % 133);
  }
  EXPECT_EQ(product, expected);
}

TEST(Gemm, TransposesAndScales) {
  ExpectGives({"Gemm",
               {"f32[2,1] 1 2", "f32[2,2]", "f32[2] 10 20"},
               {{"transA", 1}, {"transB", 1}, {"alpha", 2.0F}, {"beta", 0.5F}}},
              "f32[1,2] 9 26");
  ExpectGives({"Gemm", {"f32[1,1] 2", "f32[1,1] 3", "f32[] nan"}, {{"beta", 0.0F}}}, "f32[1,1] 6");
  ExpectRefuses({"Gemm", {"i32[1,1]", "i32[1,1]"}, {{"alpha", 0.5F}}}, "floating-point");
}

TEST(Conv, SlidesItsFilters) {
  ExpectGives({"Conv", {"f32[1,1,3,3]", "f32[1,1,2,2] 1 0 0 2", "f32[1] 100"}},
              "f32[1,1,2,2] 108 111 117 120");
  ExpectGives({"Conv",
               {"f32[1,1,5]", "f32[1,1,2] 1 10"},
               {{"dilations", Ints{2}}, {"strides", Ints{2}}, {"pads", Ints{1, 1}}}},
              "f32[1,1,3] 10 31 3");
  ExpectGives({"Conv", {"f64[2,4,1]", "f64[2,2,1] 1 1 1 -1"}, {{"group", 2}}},
              "f64[2,2,1] 1 -1 9 -1");
  ExpectGives({"Conv", {"f32[1,1,2,2,2]", "f32[1,1,2,1,2] 1 1 1 1"}}, "f32[1,1,1,2,1] 10 18");
  ExpectGives({"Conv", {"f32[1,0,2]", "f32[1,0,1]", "f32[1] 7"}}, "f32[1,1,2] 7 7");
}

TEST(Conv, PadsAutomatically) {
  const char* x = "f32[1,1,3] 1 2 3";
  const char* w = "f32[1,1,2] 1 1";
  ExpectGives({"Conv", {x, w}, {{"auto_pad", "SAME_UPPER"}}}, "f32[1,1,3] 3 5 3");
  ExpectGives({"Conv", {x, w}, {{"auto_pad", "SAME_LOWER"}}}, "f32[1,1,3] 1 3 5");
  ExpectGives({"Conv", {x, w}, {{"auto_pad", "VALID"}}}, "f32[1,1,2] 3 5");
  ExpectRefuses({"Conv", {x, w}, {{"auto_pad", "VALID"}, {"pads", Ints{1, 0}}}}, "cannot be given");
}

TEST(Conv, RefusesBadGeometry) {
  const char* x = "f32[1,2,3]";
  const char* w = "f32[1,2,2]";
  ExpectRefuses({"Conv", {x, "f32[1,3,1]"}}, "channels do not match with group=1");
  ExpectRefuses({"Conv", {x, w}, {{"group", 0}}}, "channels do not match");
  ExpectRefuses({"Conv", {x, w, "f32[2]"}}, "expected shape [1]");
  ExpectRefuses({"Conv", {x, "f32[1,2,4]"}}, "the window spans 4 positions");
  ExpectRefuses({"Conv", {x, w}, {{"strides", Ints{0}}}}, "strides must be 1 number from 1");
  ExpectRefuses({"Conv", {x, w}, {{"pads", Ints{1}}}}, "pads must be 2 numbers");
  ExpectRefuses({"Conv", {x, w}, {{"kernel_shape", Ints{3}}}}, "kernel_shape is [3]");
}

TEST(AveragePool, CountsPaddingButNotWhatOverhangsIt) {
  const char* ones = "f32[1,1,9] 1 1 1 1 1 1 1 1 1";
  const Attributes window = {
      {"kernel_shape", Ints{7}}, {"strides", Ints{3}}, {"pads", Ints{3, 3}}, {"ceil_mode", 1}};
  ExpectGives({"AveragePool", {ones}, window.With({{"count_include_pad", 1}})},
              "f32[1,1,4] 0.57143 1 0.85714 0.5");
  ExpectGives({"AveragePool", {ones}, window}, "f32[1,1,4] 1 1 1 1");
  ExpectGives(
      {"AveragePool", {"f32[1,1,3,3]"}, {{"kernel_shape", Ints{2, 2}}, {"dilations", Ints{2, 1}}}},
      "f32[1,1,1,2] 3.5 4.5");
}

TEST(MaxPool, FindsValuesAndIndices) {
  const Attributes pair = {{"kernel_shape", Ints{2}}};
  ExpectGives({"MaxPool", {"f32[1,1,4] 1 nan 2 3"}, pair}, "f32[1,1,3] nan nan 3");
  ExpectGives({"MaxPool", {"i8[1,1,2] -5 -9"}, pair.With({{"pads", Ints{1, 1}}})},
              "i8[1,1,3] -5 -5 -9");
  ExpectGives({"MaxPool",
               {"f32[1,1,2]"},
               {{"kernel_shape", Ints{1}}, {"strides", Ints{2}}, {"ceil_mode", 1}}},
              "f32[1,1,1] 0");
  const char* x = "f32[1,2,2,2] 0 9 0 0 0 0 8 0";
  const Attributes square = {{"kernel_shape", Ints{2, 2}}};
  ExpectGives({"MaxPool", {x}, square, 2}, "f32[1,2,1,1] 9 8; i64[1,2,1,1] 1 6");
  ExpectGives({"MaxPool", {x}, square.With({{"storage_order", 1}}), 2},
              "f32[1,2,1,1] 9 8; i64[1,2,1,1] 2 5");
  ExpectGives({"MaxPool", {"i8[1,1,2] -5 -9"}, pair.With({{"pads", Ints{2, 0}}})},
              "i8[1,1,3] -128 -5 -5");
}

TEST(Softmax, IsStable) {
  ExpectGives({"Softmax", {"f32[3] 1000 1000 -inf"}}, "f32[3] 0.5 0.5 0");
  ExpectGives({"Softmax", {"f32[2,2]"}, {{"axis", 0}}}, "f32[2,2] 0.1192 0.1192 0.8808 0.8808");
  ExpectGives({"LogSoftmax", {"f32[2] 0 -1000"}}, "f32[2] 0 -1000");
}

TEST(Softmax, SpannedTheTrailingAxesBeforeOpset13) {
  const char* x = "f32[1,2,2] 1 1 1 1";
  ExpectGives({"Softmax", {x}, {}, 1, 12}, "f32[1,2,2] 0.25 0.25 0.25 0.25");
  ExpectGives({"Softmax", {x}, {{"axis", 2}}, 1, 12}, "f32[1,2,2] 0.5 0.5 0.5 0.5");
  ExpectGives({"Softmax", {x}, {{"axis", 1}}, 1, 13}, "f32[1,2,2] 0.5 0.5 0.5 0.5");
}

TEST(Normalization, FollowsItsFormulas) {
  const Attributes exact = {{"epsilon", 0.0F}};
  ExpectGives({"LayerNormalization", {"f32[2,2] 1 5 0 -2", "f32[2] 2 3", "f32[2] 10 20"}, exact, 3},
              "f32[2,2] 8 23 12 17; f32[2,1] 3 -1; f32[2,1] 0.5 1");
  ExpectGives({"LayerNormalization", {"f16[2] -1000 1000", "f16[2] 1 1"}}, "f16[2] -1 1");
  ExpectGives(
      {"InstanceNormalization", {"f32[1,2,2] 1 5 0 -2", "f32[2] 2 3", "f32[2] 10 20"}, exact},
      "f32[1,2,2] 8 12 23 17");
  ExpectGives({"BatchNormalization",
               {"f32[1,2,2]", "f32[2] 2 3", "f32[2] 10 20", "f64[2] 1 2", "f64[2] 3 8"},
               {{"epsilon", 1.0F}}},
              "f32[1,2,2] 9 10 20 21");
  ExpectGives({"LRN", {"f32[1,3,1] 1 2 3"}, {{"size", 2}, {"alpha", 2.0F}, {"beta", 1.0F}}},
              "f32[1,3,1] 0.16667 0.14286 0.3");
}

TEST(Normalization, RefusesWhatItDoesNotDo) {
  const char* c = "f32[2]";
  ExpectRefuses({"BatchNormalization", {"f32[1,2]", c, c, c, c}, {}, 5, 9}, "training");
  ExpectRefuses({"BatchNormalization", {"f32[1,3]", c, c, c, c}}, "expected shape [3]");
  ExpectRefuses({"LayerNormalization", {"f32[1]", c}}, "does not broadcast to the input");
}

TEST(Dropout, PassesItsInputUnlessTraining) {
  ExpectGives({"Dropout", {"f32[2]", "f32[] 0.9"}, {}, 2}, "f32[2] 0 1; bool[2] 1 1");
  ExpectGives({"Dropout", {"f32[2]"}, {{"ratio", 0.9F}}, 2, 9}, "f32[2] 0 1; f32[2] 1 1");
  ExpectGives({"Dropout", {"f32[2]", "", "bool[] 0", "i64[2]"}, {}, 2}, "f32[2] 0 1; bool[2] 1 1");
  ExpectRefuses({"Dropout", {"f32[2]", "f32[] 1", "bool[] 1", "i64[2]"}}, "ratio 1 is not in");
}

TEST(Dropout, ScalesWhatItKeeps) {
  const auto results = reference::Evaluate(*FindOp("Dropout"),
                                           {ParseTensor("f32[10000]"), Tensor::Scalar(0.75F),
                                            Tensor::Scalar(true), ParseTensor("i64[2]")},
                                           {}, 2);
  std::vector<double> mask = results->at(1).ToDoubles();
  EXPECT_NEAR(std::reduce(mask.begin(), mask.end()), 2500, 200);
  for (int i = 0; i < std::ssize(mask); ++i) mask[i] *= 4 * i;
  EXPECT_EQ(results->at(0).ToDoubles(), mask);
}

// The known answers that come with the authors' Random123 library.
TEST(Philox, MatchesItsPublishedVectors) {
  using reference::Bits128;
  EXPECT_EQ(reference::Philox({0, 0}, 0), (Bits128{0xe169c58d6627e8d5, 0x9b00dbd8bc57ac4c}));
  EXPECT_EQ(reference::Philox({0x85a308d3243f6a88, 0x0370734413198a2e}, 0x299f31d0a4093822),
            (Bits128{0x94fdccebd16cfe09, 0x24126ea15001e420}));
}

TEST(Random, DependsOnSeedStepAndKeyAlone) {
  const auto draw = [](const char* generator, const Attributes& attrs) {
    return Outcome({"RandomUniformLike", {"f32[4]", generator}, attrs});
  };
  const std::set<std::string> draws = {draw("i64[2] 0 0", {}), draw("i64[2] 1 0", {}),
                                       draw("i64[2] 0 1", {}), draw("i64[2] 0 0", {{"key", 1}}),
                                       draw("i64[2] 0 0", {{"seed", 1.0F}})};
  EXPECT_EQ(draws.size(), 5);
  EXPECT_TRUE(draws.contains(draw("i64[2] 0 1", {})));
  ExpectRefuses({"RandomUniformLike", {"f32[4]"}}, "must be the generator");
  ExpectRefuses({"RandomNormalLike", {"i32[4]", "i64[2]"}}, "floating-point");
}

TEST(Random, HasTheRightMoments) {
  const auto expect = [](const char* op, const Attributes& attrs, double mean, double deviation) {
    const std::vector<double> x = reference::Evaluate(*FindOp(op), {ParseTensor("i64[2]")},
                                                      attrs.With({{"shape", Ints{40000}}}))
                                      ->at(0)
                                      .ToDoubles();
    const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 40000;
    const double found = std::reduce(x.begin(), x.end()) / 40000;
    EXPECT_NEAR(found, mean, deviation / 50) << op;
    EXPECT_NEAR(std::sqrt(squares - found * found), deviation, deviation / 50) << op;
  };
  expect("RandomUniform", {{"low", 2.0F}, {"high", 8.0F}}, 5, std::sqrt(3));
  expect("RandomNormal", {{"mean", -1.0F}, {"scale", 3.0F}}, -1, 3);
  ExpectGives({"Bernoulli", {"f32[3] 0 1 0", "i64[2]"}, {{"dtype", 9}}}, "bool[3] 0 1 0");
  ExpectRefuses({"Bernoulli", {"f32[1] 2", "i64[2]"}}, "probability 2");
}

}  // namespace
}  // namespace plait
