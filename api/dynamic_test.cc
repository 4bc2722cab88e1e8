// What a function promises holds too when it is several plans.

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "api/trainee_testing.h"
#include "graph/test_notation.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Adds `step` to `x`, `n` times, and then doubles `step`.
Program Stepper() {
  Program program = ProgramOf(R"(
    input n: i64[], x: f32[-1]
    state step: f32[]
    y = Loop(n, _, x) {body=1}
    step = Add(step, step)
    return y)");
  program.state[0].initial = Tensor::Scalar(1.0F);
  const Program body = ProgramOf(R"(
    input i: i64[], c: bool[], h: f32[-1]
    h = Add(h, step)
    return c, h)");
  program.blocks.push_back(body.blocks[0]);
  return program;
}

class DynamicFunction : public testing::Test {
 protected:
  static std::vector<Tensor> Inputs(int64_t trips, int64_t length = 2) {
    return {Tensor::Scalar(trips), Tensor::Zeros({DType::kFloat32, {length}}).value()};
  }

  std::atomic<int> plans_made_ = 0;
  std::unique_ptr<Session> session_ =
      Session::Create(Stepper(), {.threads = 1,
                                  .log =
                                      [this](LogLevel, std::string_view text) {
                                        plans_made_ += text.starts_with("planned") ? 1 : 0;
                                      }})
          .value();
  Function& function_ = *session_->GetFunction().value();
};

TEST_F(DynamicFunction, PlansEachSegmentOnceForAllIterationsAndRuns) {
  EXPECT_THAT(function_.Run(Inputs(100)).value()[0].ToDoubles(), ElementsAre(100, 100));
  const int first = plans_made_;
  EXPECT_EQ(first, 2);
  EXPECT_THAT(function_.Run(Inputs(7)).value()[0].ToDoubles(), ElementsAre(14, 14));
  EXPECT_EQ(plans_made_, first);
}

TEST_F(DynamicFunction, IsInspectedWithoutACommit) {
  EXPECT_THAT(function_.Warm(Inputs(3)).value(), ElementsAre(TensorType{DType::kFloat32, {2}}));
  EXPECT_GE(function_.Stats(Inputs(3)).value().kernels, 2);
  EXPECT_THAT(function_.Explain(Inputs(3)).value(), HasSubstr(", in block 1\n"));
  const CheckReport report = function_.Check(Inputs(3)).value();
  EXPECT_GE(report.kernels, 2);
  EXPECT_THAT(report.failures, ElementsAre());
  EXPECT_EQ(session_->state_version(), 0);
}

TEST_F(DynamicFunction, FillsTheCallersTensorOrCommitsNothing) {
  const Tensor small = Tensor::Zeros({DType::kFloat32, {1}}).value();
  EXPECT_THAT(function_.Run(Inputs(3), {.outputs = {small}}).status().message(),
              HasSubstr("but the result is f32[2]"));
  EXPECT_EQ(session_->state_version(), 0);
  EXPECT_EQ(function_.Run(Inputs(3, 1), {.outputs = {small}}).value()[0].data(), small.data());
  EXPECT_THAT(small.ToDoubles(), ElementsAre(3));
}

TEST_F(DynamicFunction, IsCancelledWithinALoop) {
  const PendingRun run = function_.RunAsync(Inputs(int64_t{1} << 62)).value();
  while (plans_made_ == 0) std::this_thread::yield();
  run.stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(run.result.get().status()));
  EXPECT_EQ(session_->state_version(), 0);
}

TEST(ChangingShapes, LeaveNoMoreMemoryHeldThanTheLargestAlone) {
  const std::unique_ptr<Session> session = Session::Create(ProgramOf(R"(
    input x: f32[-1,4]
    constant w = f32[4,4]
    h = MatMul(x, w)
    p = Softmax(h)
    y = MatMul(p, w)
    return y)"),
                                                           {.threads = 1})
                                               .value();
  const auto held_after = [&](int64_t rows) {
    EXPECT_TRUE(session->GetFunction()
                    .value()
                    ->Run({Tensor::Zeros({DType::kFloat32, {rows, 4}}).value()})
                    .ok());
    return session->Memory()[0].bytes.in_use;
  };
  const size_t for_the_largest = held_after(2001);
  for (int64_t rows = 1; rows <= 2000; ++rows) ASSERT_LE(held_after(rows), for_the_largest);
}

TEST(CustomOps, KeepTheirOrderAcrossSegments) {
  std::vector<double> seen;
  const CustomOp note = {.type = "test.Note",
                         .inputs = 1,
                         .outputs = 0,
                         .writes = {"log"},
                         .shape = [](auto, const auto&) { return std::vector<TensorType>(); },
                         .kernel =
                             [&](const CustomCall& call) {
                               seen.push_back(call.inputs[0].ToDoubles()[0]);
                               return absl::OkStatus();
                             }};
  Program program = ProgramOf(R"(
    input x: f32[]
    items = SequenceConstruct(x)
    late = SequenceLength(items)
    return x)");
  program.blocks[0].ops.push_back({"test.Note", "", {"late"}});
  program.blocks[0].ops.push_back({"test.Note", "", {"x"}});
  const std::unique_ptr<Session> session =
      Session::Create(program, {.threads = 1, .custom_ops = {note}}).value();
  ASSERT_TRUE(session->GetFunction().value()->Run({Tensor::Scalar(5.0F)}).ok());
  EXPECT_THAT(seen, ElementsAre(1, 5));
}

}  // namespace
}  // namespace plait
