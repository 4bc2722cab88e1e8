// Holds every gradient to finite differences in float64, and then holds each tier and device to
// that. The op registry says which ops must have a case.

#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "api/session.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "ops/registry.h"
#include "tests/gradient_cases/cases.h"
#include "tests/test_device.h"

namespace plait {
namespace {

using Tensors = std::vector<Tensor>;

GradientCases AllCases() {
  GradientCases all;
  for (auto group : {CoreGradientCases, ConversionGradientCases, IndexingGradientCases,
                     QuantizationGradientCases, SequenceModelGradientCases, SignalGradientCases,
                     SparseGradientCases}) {
    const auto [programs, excused] = group();
    all.programs.insert(all.programs.end(), programs.begin(), programs.end());
    all.excused.insert(all.excused.end(), excused.begin(), excused.end());
  }
  return all;
}

Tensors RunOnce(const Program& program, const Tensors& inputs, const SessionOptions& options) {
  const std::unique_ptr<Session> session = Session::Create(program, options).value();
  return session->GetFunction().value()->Run(inputs).value();
}

// Sizes from 0.5 to 1.5, of either sign unless the input's name begins with "p".
Tensor Draw(const TensorType& type, std::string_view name, std::mt19937& random) {
  const Tensor tensor = Tensor::Allocate({DType::kFloat64, type.shape}).value();
  for (double& x : tensor.span<double>()) {
    x = (0.5 + random() / 0x1p32) * (name.starts_with('p') || random() % 2 == 0 ? 1 : -1);
  }
  return tensor;
}

Tensors Narrowed(const Tensors& tensors) {
  Tensors narrow;
  for (const Tensor& tensor : tensors) {
    const std::vector<double> wide = tensor.ToDoubles();
    narrow.push_back(
        Tensor::Of<float>(tensor.shape(), std::vector<float>(wide.begin(), wide.end())));
  }
  return narrow;
}

// Takes one more input, the gradient of `y`, and returns those of the others.
Program WithGradients(Program program) {
  Block& block = program.blocks[0];
  Op gradient = {.type = "plait.Gradient", .inputs = {"y", "dy"}};
  for (const Input& input : block.inputs) {
    gradient.inputs.push_back(input.name);
    gradient.outputs.push_back("d" + input.name);
  }
  block.inputs.push_back({"dy", block.inputs[0].dtype});
  block.outputs = gradient.outputs;
  block.ops.push_back(gradient);
  return program;
}

class Gradient : public testing::TestWithParam<const char*> {
 protected:
  static Program ProgramIn(std::string_view dtype) {
    return ProgramOf(absl::StrCat(
        "input ", absl::StrReplaceAll(GetParam(), {{"T[", absl::StrCat(dtype, "[")}, {"; ", "\n"}}),
        "\nreturn y"));
  }

  void SetUp() override {
    std::mt19937 random(1);
    for (const Input& input : forward_.blocks[0].inputs) {
      inputs_.push_back(Draw({input.dtype, *input.shape}, input.name, random));
    }
    dy_ = Draw(RunOnce(forward_, inputs_, reference_)[0].type(), "dy", random);
    with_dy_ = inputs_;
    with_dy_.push_back(dy_);
    gradients_ = RunOnce(WithGradients(forward_), with_dy_, reference_);
  }

  void ExpectTheSameInFloat32(const SessionOptions& options) {
    const Tensors gradients = RunOnce(WithGradients(ProgramIn("f32")), Narrowed(with_dy_), options);
    const Tensors expected = Narrowed(gradients_);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_LE(RelativeError(gradients[i], expected[i]), 2e-5) << "input " << i;
    }
  }

  const SessionOptions reference_ = {.threads = 1, .kernels = KernelTier::kReference};
  const Program forward_ = ProgramIn("f64");
  Tensors inputs_, with_dy_, gradients_;
  Tensor dy_;
};

TEST_P(Gradient, MatchesFiniteDifferences) {
  const auto objective = [&] {
    // A new session makes the same random draws.
    const Tensor y = RunOnce(forward_, inputs_, reference_)[0];
    return std::inner_product(y.data<double>(), y.data<double>() + y.elements(), dy_.data<double>(),
                              0.0);
  };
  constexpr double kStep = 1e-6;
  constexpr int64_t kMostElements = 48;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int64_t count = inputs_[i].elements();
    for (int64_t j = 0; j < count;
         j += count <= kMostElements ? 1 : count / kMostElements * 2 + 1) {
      double& x = inputs_[i].data<double>()[j];
      const double middle = x;
      x = middle + kStep;
      const double above = objective();
      x = middle - kStep;
      const double slope = (above - objective()) / (2 * kStep);
      x = middle;
      ASSERT_NEAR(gradients_[i].data<double>()[j], slope, 1e-6 * (1 + std::abs(slope)))
          << "input " << i << ", element " << j;
    }
  }
}

TEST_P(Gradient, IsTheSameOnTheTunedTiers) {
  ExpectTheSameInFloat32({.threads = 3});
  ExpectTheSameInFloat32({.threads = 1, .kernels = KernelTier::kPortable});
}

INSTANTIATE_TEST_SUITE_P(Of, Gradient, testing::ValuesIn(AllCases().programs));

// PoCL compiles too slowly for more than a sample, unless it is asked for by name.
std::vector<const char*> CasesForTheDevice() {
  const size_t gap = NamedTestDevice() != nullptr ? 1 : 12;
  std::vector<const char*> cases;
  const std::vector<const char*> all = AllCases().programs;
  for (size_t i = 0; i < all.size(); i += gap) cases.push_back(all[i]);
  return cases;
}

class DeviceGradient : public Gradient {};

TEST_P(DeviceGradient, IsTheSameAsOnTheHost) { ExpectTheSameInFloat32({.device = TestDevice()}); }

INSTANTIATE_TEST_SUITE_P(Of, DeviceGradient, testing::ValuesIn(CasesForTheDevice()));

TEST(EveryOp, HasAGradientCaseOrAReasonToHaveNone) {
  const auto [programs, excused] = AllCases();
  for (const OpDef& def : AllOps()) {
    if (def.name.starts_with("plait.") && !def.is_public) continue;
    if (def.RunsBetweenPlans()) continue;  // No gradient passes from one plan to another.
    const bool has_case = std::ranges::any_of(programs, [&](std::string_view text) {
      return text.find(absl::StrCat("= ", def.name, "(")) != text.npos;
    });
    EXPECT_TRUE(has_case || std::ranges::count(excused, def.name) > 0) << def.name;
  }
}

// The results as numbers, or the message of the error.
std::string Outcome(std::string_view text, std::vector<const char*> inputs) {
  Tensors tensors;
  for (const char* input : inputs) tensors.push_back(TensorOf(input));
  const auto session = Session::Create(ProgramOf(absl::StrReplaceAll(text, {{"; ", "\n"}})));
  if (!session.ok()) return std::string(session.status().message());
  const absl::StatusOr<Tensors> results = (*session)->GetFunction().value()->Run(tensors);
  if (!results.ok()) return std::string(results.status().message());
  std::string numbers;
  for (const Tensor& result : *results) {
    for (double x : result.ToDoubles())
      absl::StrAppend(&numbers, numbers.empty() ? "" : " ", x + 0.0);
  }
  return numbers;
}

std::string GradientOf(std::string_view ops, const char* x) {
  const std::string_view type(x, std::string_view(x).find('{'));
  return Outcome(absl::StrCat("input x: ", type, "; ", ops, "; d = plait.Gradient(y, x); return d"),
                 {x});
}

TEST(AnOpWithNoGradient, IsNamed) {
  EXPECT_THAT(GradientOf("y = Bernoulli(x)", "f32[1]{0.5}"),
              testing::HasSubstr("op \"y\" (Bernoulli) has no gradient for input 0, \"x\""));
  EXPECT_THAT(GradientOf("y = SoftmaxCrossEntropyLoss(f32[1,2], [0], x)", "f32[2]{1, 2}"),
              testing::HasSubstr("has no gradient for input 2"));
  EXPECT_THAT(GradientOf("y = Range(x, 5, 1)", "f32[]{1}"), testing::HasSubstr("(Range)"));
}

TEST(AnOpWithNoGradient, DoesNoHarmOffThePath) {
  EXPECT_EQ(GradientOf("s = plait.StopGradient(x); b = Bernoulli(s); y = Mul(b, x)", "f32[1]{1}"),
            "1");
}

TEST(Gradients, FollowPyTorchAtKinks) {
  EXPECT_EQ(GradientOf("y = Relu(x)", "f32[3]{-1, 0, 1}"), "0 0 1");
  EXPECT_EQ(GradientOf("y = Abs(x)", "f32[3]{-1, 0, 1}"), "-1 0 1");
  EXPECT_EQ(GradientOf("y = LeakyRelu(x) {alpha=0.25}", "f32[2]{0, 1}"), "0.25 1");
  EXPECT_EQ(GradientOf("y = Elu(x)", "f32[2]{0, 200}"), "1 1");
  EXPECT_EQ(GradientOf("y = Clip(x, 0, 6)", "f32[3]{0, 1, 6}"), "0 1 0");
  EXPECT_EQ(GradientOf("y = Max(x, 1)", "f32[3]{0, 1, 2}"), "0 0.5 1");
  EXPECT_EQ(GradientOf("y = ReduceMax(x)", "f32[3]{2, 1, 2}"), "0.5 0 0.5");
  EXPECT_EQ(GradientOf("y = ReduceProd(x)", "f32[3]{2, 0, 3}"), "0 6 0");
  EXPECT_EQ(GradientOf("y = ReduceProd(x)", "f32[3]{2, 0, 0}"), "0 0 0");
  EXPECT_EQ(GradientOf("y = ReduceL2(x)", "f32[2]{0, 0}"), "0 0");
  EXPECT_EQ(GradientOf("y = Pow(x, 0)", "f32[2]{0, 2}"), "0 0");
  EXPECT_EQ(GradientOf("y = MaxPool(x) {kernel_shape=[3]}", "f32[1,1,3]{1, 2, 2}"), "0 1 0");
  EXPECT_EQ(GradientOf("y = plait.BinaryCrossEntropy(x, f32[2]{1, 0})", "f32[2]{-200, 200}"),
            "-0.5 0.5");
}

TEST(Gradients, TellApartValuesThatAreEqual) {
  EXPECT_EQ(Outcome("input x: f32[]; a = Neg(x); b = Neg(x); c = Identity(a); s = Mul(a, 2); "
                    "t = Mul(b, 3); u = Mul(c, 5); y = Sum(s, t, u); "
                    "da, db, dc, dx = plait.Gradient(y, a, b, c, x); return da, db, dc, dx",
                    {"f32[]{1}"}),
            "7 3 5 -10");
}

TEST(Gradients, ReachAConstantAndAreZeroForWhatIsUnused) {
  EXPECT_EQ(Outcome("input x: f32[2]; constant c = f32[]{3}; y = Mul(c, c); "
                    "dc, dx = plait.Gradient(y, c, x); return dc, dx",
                    {"f32[2]"}),
            "6 0 0");
}

TEST(Gradients, TakeSeveralResultsWithTheirOwn) {
  EXPECT_EQ(Outcome("input x: f32[]; a = Mul(x, 2); b = Mul(a, 3); "
                    "d = plait.Gradient(a, 10, b, 100, x); return d",
                    {"f32[]{1}"}),
            "620");
  EXPECT_THAT(Outcome("input x: f32[]; d = plait.Gradient(x, x, x, x); return d", {"f32[]"}),
              testing::HasSubstr("pairs of a result and its gradient"));
}

TEST(Gradients, MayFollowOneAnotherOrBeOfOneAnother) {
  EXPECT_EQ(Outcome("input x: f32[]; y = Mul(x, x); d = plait.Gradient(y, x); x = Sub(x, d); "
                    "y = Mul(x, x); d = plait.Gradient(y, d, x); return d",
                    {"f32[]{3}"}),
            "-36");
  EXPECT_EQ(Outcome("input x: f32[]; h = Exp(x); g = plait.Gradient(h, x); "
                    "dh, dx = plait.Gradient(g, h, x); return dh, dx",
                    {"f32[]{0}"}),
            "1 1");
}

TEST(Gradients, OfFloat16DoNotOverflowOnTheWay) {
  EXPECT_EQ(GradientOf("y = Gelu(x) {approximate=\"tanh\"}", "f16[2]{-300, 300}"), "0 1");
  EXPECT_EQ(Outcome("input x: f16[1]; w = Expand(x, [131072]); y = ReduceMean(w); "
                    "d = plait.Gradient(y, f16[1]{3072}, x); return d",
                    {"f16[1]"}),
            "3072");
}

TEST(Gradients, MustBeFiniteByDefault) {
  EXPECT_THAT(GradientOf("y = Log(x)", "f32[2]{1, 0}"), testing::EndsWith("\"y\" is not finite"));
  EXPECT_THAT(GradientOf("y = Sqrt(x)", "f32[2]{1, 0}"),
              testing::EndsWith("the gradient of \"x\" is not finite"));
  EXPECT_EQ(
      Outcome("input x: f32[]; y = Sqrt(x); d = plait.Gradient(y, x) {check_finite=0}; return d",
              {"f32[]{0}"}),
      "inf");
}

TEST(ALabel, MustBeAClass) {
  for (const char* labels : {"i64[1]{-1}", "i64[1]{2}"}) {
    EXPECT_THAT(
        Outcome("input l: i64[1]; y = SoftmaxCrossEntropyLoss(f32[1,2], l); return y", {labels}),
        testing::EndsWith("a label is not a class from 0 to 1"));
  }
}

}  // namespace
}  // namespace plait
