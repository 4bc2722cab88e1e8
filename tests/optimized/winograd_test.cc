// 3x3 convolutions, at the sizes and values where tiles could go wrong.

#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "executor/check.h"
#include "gtest/gtest.h"
#include "ops/reference/evaluate.h"
#include "ops/registry.h"
#include "tests/optimized/sketch.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

// Returns whether it took Winograd's way.
bool ExpectOracle(const Example& example, double tolerance) {
  bool tiled = false;
  ForEachVariant([&](KernelTier tier) {
    if (tier == KernelTier::kReference) return;
    std::vector<Tensor> results;
    for (int threads : {1, 3}) {
      const auto session = *Session::Create(example.program, {.threads = threads, .kernels = tier});
      Function& function = **session->GetFunction();
      tiled = absl::StrContains(*function.Explain(example.inputs), " winograd");
      results.push_back(function.Run(example.inputs).value().back());
    }
    EXPECT_LE(RelativeError(results[0], example.outputs.back().value), tolerance);
    EXPECT_TRUE(!tiled || Identical(results[0], results[1]));
  });
  return tiled;
}

TEST(Winograd, IsRightForAnySizesPaddingAndEpilogue) {
  int tiled = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Sketch s(seed, 1 << 20, /*specials=*/false);
    const int64_t channels = s.Between(8, 50), filters = s.Of({8, 17, 32, 45, 70, 130});
    const Shape image = {s.Of({1, 1, 3}), channels, s.Between(3, 22), s.Between(3, 22)};
    const auto numbers = [&](const Shape& shape) {
      return s.Uniform({DType::kFloat32, shape}, -1, 1);
    };
    Var y = s.Apply("Conv",
                    {s.Input(numbers(image)), s.Constant(numbers({filters, channels, 3, 3})),
                     s.OneIn(3) ? Var() : s.Constant(numbers({filters}))},
                    {{"pads", Ints{s.Below(4), s.Below(4), s.Below(4), s.Below(4)}}});
    if (s.OneIn(2)) y = s.Apply("Add", {y, s.Input(numbers(y.shape()))});
    if (s.OneIn(3)) y = s.Apply("Mul", {y, s.Input(numbers({image[0], filters, 1, 1}))});
    s.Apply(s.Of({"Relu", "Relu", "Softsign", "Identity"}), {y});
    tiled += ExpectOracle(std::move(s).Finish(), 2e-5) ? 1 : 0;
  }
  EXPECT_GE(tiled, 25);
}

TEST(Winograd, LeavesACountOverAMaskExact) {
  Sketch s(1, 1 << 20, /*specials=*/false);
  const Var mask =
      s.Apply("Floor", {s.Input(s.Uniform({DType::kFloat32, {1, 32, 24, 24}}, 0, 1.01F))});
  s.Apply("Conv", {mask, s.Constant(*Tensor::Scalar(1.0F).Broadcast({32, 32, 3, 3}).Clone())});
  ExpectOracle(std::move(s).Finish(), 0);
}

// Such as marks a pixel that has no data.
TEST(Winograd, KeepsAnExtremeValueWithinItsWindow) {
  using Limits = std::numeric_limits<float>;
  for (float special : {Limits::infinity(), Limits::quiet_NaN(), Limits::max(), -1e9F}) {
    SCOPED_TRACE(special);
    Sketch s(1, 1 << 20, /*specials=*/false);
    const Tensor x = s.Uniform({DType::kFloat32, {1, 32, 24, 24}}, -1, 1);
    const Tensor w = s.Uniform({DType::kFloat32, {32, 32, 3, 3}}, -0.5F, 0.5F);
    x.data<float>()[24 * 10 + 10] = special;
    const Tensor expected = reference::Evaluate(*FindOp("Conv"), {x, w}, {}, 1).value()[0];
    Program program = {.opset = 21, .constants = {{"w", w}}};
    program.blocks = {{"main", {{"x", DType::kFloat32}}, {{"Conv", "", {"x", "w"}, {"y"}}}, {"y"}}};
    ForEachVariant([&](KernelTier tier) {
      const Tensor y = RunOnce(program, tier, {x}).value()[0];
      for (int64_t i = 0; i < y.elements(); ++i) {
        const float actual = y.data<float>()[i], wanted = expected.data<float>()[i];
        if (std::isfinite(wanted)) {
          ASSERT_NEAR(actual, wanted, 1e-4 * (1 + std::abs(wanted))) << i;
        } else {
          ASSERT_TRUE(actual == wanted || (std::isnan(actual) && std::isnan(wanted))) << i;
        }
      }
    });
  }
}

}  // namespace
}  // namespace plait
