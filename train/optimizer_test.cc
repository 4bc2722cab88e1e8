#include "train/optimizer.h"

#include <cmath>
#include <memory>

#include "api/session.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::DoubleEq;
using ::testing::HasSubstr;

// The gradients of `a` and `b` are the mean of `x`, and twice that.
Program LinearStep() {
  Program program = ProgramOf(R"(
    input x: f64[-1]
    state a: f64[], b: f64[], idle: f64[], count: i64[]
    stopped = plait.StopGradient(idle)
    slope = Sum(a, b, b, stopped)
    terms = Mul(x, slope)
    loss = ReduceMean(terms) {keepdims=0}
    return loss)");
  program.blocks[0].name = "train";
  program.state[2].initial = Tensor::Scalar(1.0);
  return program;
}

class OptimizerTest : public ::testing::Test {
 protected:
  void Start(const OptimizerOptions& options) {
    Program program = LinearStep();
    ASSERT_EQ(AddOptimizer(program, options), absl::OkStatus());
    auto session = Session::Create(program);
    ASSERT_EQ(session.status(), absl::OkStatus());
    session_ = *std::move(session);
  }

  absl::Status Run(const std::vector<double>& x, std::string_view entry = "train") {
    return session_->GetFunction(entry).value()->Run({Tensor::Vector<double>(x)}).status();
  }

  double State(std::string_view name) { return session_->GetState(name).value().ToDoubles()[0]; }

  std::unique_ptr<Session> session_;
};

TEST_F(OptimizerTest, EachGroupHasItsOwnRuleAndARateThatCanChange) {
  Start({OptimizerKind::kSgd, {{{"a"}, 0.5}, {{"b"}, 0.25, 0, 0.5, 0, /*nesterov=*/true}}});
  ASSERT_EQ(Run({1}), absl::OkStatus());
  ASSERT_EQ(session_->SetState("learning_rate.1", Tensor::Scalar(1.0)), absl::OkStatus());
  ASSERT_EQ(Run({1}), absl::OkStatus());
  EXPECT_EQ(State("a"), -1);
  EXPECT_EQ(State("b"), -0.25 * (2 + 0.5 * 2) - (2 + 0.5 * 3));
  EXPECT_EQ(State("b.momentum_buffer"), 3);
  EXPECT_EQ(State("step"), 2);
}

TEST_F(OptimizerTest, ClipsTheWeightedMeanOfTheMicroBatches) {
  Start({OptimizerKind::kSgd, {{{"a"}, 1}, {{"b"}, 1}}, 1.0, /*accumulate=*/true});
  ASSERT_EQ(Run({1, 1, 1}, "accumulate"), absl::OkStatus());
  EXPECT_EQ(State("a"), 0);
  ASSERT_EQ(Run({5}), absl::OkStatus());
  const double first = -2 / (std::hypot(2, 4) + 1e-6);
  EXPECT_THAT(State("a"), DoubleEq(first));
  // The totals start afresh, and a small gradient is not scaled up.
  ASSERT_EQ(Run({0.25}), absl::OkStatus());
  EXPECT_THAT(State("b"), DoubleEq(2 * first - 0.5));
  EXPECT_EQ(State("step"), 2);
}

TEST_F(OptimizerTest, DoesNotDecayWhatTheLossDoesNotDependOn) {
  Start({OptimizerKind::kAdamW, {{{"a", "idle"}, 0.5, 0.5}}});
  ASSERT_EQ(Run({3}), absl::OkStatus());
  EXPECT_NEAR(State("a"), -0.5, 1e-8);
  EXPECT_EQ(State("idle"), 1);
}

TEST_F(OptimizerTest, AStepThatIsNotFiniteChangesNothing) {
  Start({OptimizerKind::kAdam, {{{"a"}}}});
  EXPECT_FALSE(Run({NAN}).ok());
  EXPECT_EQ(State("a.exp_avg"), 0);
  EXPECT_EQ(State("step"), 0);
}

TEST(AddOptimizer, CountsSamplesOnTheChosenAxis) {
  Program program = ProgramOf(R"(
    input scale: f64[], x: f64[-1,-1]
    state a: f64[]
    terms = Mul(x, a)
    loss = ReduceMean(terms) {keepdims=0}
    return loss)");
  program.blocks[0].name = "train";
  OptimizerOptions options{.groups = {{{"a"}}}, .accumulate = true, .batch_axis = 1};
  EXPECT_THAT(AddOptimizer(program, options).message(), HasSubstr("axis 1 of input 0"));
  options.batch_input = 1;
  ASSERT_EQ(AddOptimizer(program, options), absl::OkStatus());
  const std::unique_ptr<Session> session = Session::Create(program).value();
  const Tensor x = Tensor::Zeros({DType::kFloat64, {3, 7}}).value();
  ASSERT_EQ(session->GetFunction("accumulate").value()->Run({Tensor::Scalar(1.0), x}).status(),
            absl::OkStatus());
  EXPECT_EQ(session->GetState("accumulated").value().ToDoubles()[0], 7);
}

TEST(AddOptimizer, DoesNotAccumulateIn16Bits) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    Program program = LinearStep();
    program.state[0].type.dtype = dtype;
    EXPECT_THAT(AddOptimizer(program, {.groups = {{{"a"}}}, .accumulate = true}).message(),
                HasSubstr("\"a\" has 16 bits"));
  }
}

TEST(AddOptimizer, RefusesByNameAndChangesNothing) {
  const auto refusal = [](const ParameterGroup& group, const std::string& input = "x") {
    Program program = LinearStep();
    program.blocks.push_back({"other", {{input}}});
    const absl::Status status = AddOptimizer(program, {.groups = {group}});
    EXPECT_EQ(program.state.size(), LinearStep().state.size());
    return std::string(status.message());
  };
  EXPECT_THAT(refusal({{"x"}}), HasSubstr("\"x\" is not a state variable"));
  EXPECT_THAT(refusal({{"count"}}), HasSubstr("not floating-point"));
  EXPECT_THAT(refusal({{"a", "a"}}), HasSubstr("listed twice"));
  EXPECT_THAT(refusal({{"idle"}}), HasSubstr("nothing to train"));
  EXPECT_THAT(refusal({{"a"}, NAN}), HasSubstr("learning rate"));
  EXPECT_THAT(refusal({.parameters = {"a"}, .beta2 = 1}), HasSubstr("beta2"));
  EXPECT_THAT(refusal({.parameters = {"a"}, .nesterov = true}), HasSubstr("Nesterov"));
  EXPECT_THAT(refusal({{"a"}}, "step"), HasSubstr("uses already: \"step\""));
}

}  // namespace
}  // namespace plait
