// Depthwise and narrowly grouped convolutions, alone and in chains, at the sizes where bands, rings
// and shares of the channels could go wrong.

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "executor/check.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "tests/optimized/motifs.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

// Returns the last explanation.
std::string ExpectOracleOnAnyThreads(const Example& example) {
  std::string explanation;
  ForEachVariant([&](KernelTier tier) {
    if (tier == KernelTier::kReference) return;
    for (int threads : {1, 2, 6}) {
      const auto session = *Session::Create(example.program, {.threads = threads, .kernels = tier});
      Function& function = **session->GetFunction();
      explanation = *function.Explain(example.inputs);
      const std::vector<Tensor> results = function.Run(example.inputs).value();
      for (size_t i = 0; i < results.size(); ++i) {
        EXPECT_LE(RelativeError(results[i], example.outputs[i].value), kRoundingTolerance)
            << explanation;
      }
    }
  });
  return explanation;
}

TEST(ConvChain, IsRightForTallWideAndDeepImages) {
  int chained = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Sketch s(seed, 400'000, /*specials=*/seed % 5 == 0);
    const Shape image = {s.Of({1, 1, 2, 7}), s.Of({3, 7, 24, 90}), s.Size(40), s.Size(40)};
    motif::SeparableConvolution(s, s.Input(s.Data({DType::kFloat32, image})));
    chained += absl::StrContains(ExpectOracleOnAnyThreads(std::move(s).Finish()), "ConvChain");
  }
  EXPECT_GE(chained, 25);
}

TEST(ConvChain, FollowsAChangeToTheWeightsOfAnyStage) {
  const auto session = *Session::Create(ProgramOf(R"(
      input x: f32[1,2,3,3]
      state a: f32[4,2,1,1], b: f32[4,1,3,3], c: f32[1,4,1,1]
      t = Conv(x, a)
      t = Conv(t, b) {group=4}
      y = Conv(t, c)
      return y)"),
                                        {});
  Function& function = **session->GetFunction();
  const Tensor x = Tensor::Scalar(1.0F).Broadcast({1, 2, 3, 3});
  ASSERT_TRUE(absl::StrContains(*function.Explain({x}), "ConvChain"));
  const auto set = [&](const StateVariable& weights, float value) {
    return session->SetState({{weights.name, Tensor::Scalar(value).Broadcast(weights.type.shape)}});
  };
  for (const StateVariable& weights : session->state_variables()) ASSERT_TRUE(set(weights, 1).ok());
  float expected = 2 * 9 * 4;
  EXPECT_EQ(*function.Run({x}).value()[0].data<float>(), expected);
  for (const StateVariable& weights : session->state_variables()) {
    ASSERT_TRUE(set(weights, 2).ok());
    EXPECT_EQ(*function.Run({x}).value()[0].data<float>(), expected *= 2) << weights.name;
  }
}

TEST(GroupedConvolution, IsRightWhereAVectorHoldsWholeGroups) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Sketch s(seed, 1 << 20, /*specials=*/seed % 3 == 0);
    const int64_t size = s.Of({2, 4, 8, 16}), groups = s.Between(2, 11), taps = s.Of({1, 3, 3, 5});
    const Var x =
        s.Input(s.Data({DType::kFloat32, {s.Of({1, 2}), size * groups, s.Size(12), s.Size(20)}}));
    const Var w =
        s.Parameter(s.Uniform({DType::kFloat32, {size * groups, size, taps, taps}}, -0.3F, 0.3F));
    const Attributes attrs = {
        {"group", groups}, {"pads", Ints(4, taps / 2)}, {"strides", Ints(2, s.Of({1, 1, 2}))}};
    motif::Epilogue(s, s.Apply("Conv", {x, w}, attrs));
    ExpectOracleOnAnyThreads(std::move(s).Finish());
  }
}

}  // namespace
}  // namespace plait
