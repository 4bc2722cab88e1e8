// Whole training steps, written with the ops of docs/gradients.md.

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "api/session.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::Not;

// Trains a table on the rows that `indices` picks. With `dense`, the gradient passes through an op
// that takes no list of rows.
std::unique_ptr<Session> TableSession(std::string_view update, bool dense,
                                      const SessionOptions& options) {
  constexpr std::string_view kProgram = R"(
    input indices: i64[-1], target: f32[]
    state table: f32[3000,19], m: f32[3000,19], v: f32[3000,19], step: i64[], rate: f64[]
    rows = Gather(table, indices)
    kept = Dropout(rows, 0.25, bool[]{1})
    error = Sub(kept, target)
    loss = ReduceSumSquare(error)
    g = plait.Gradient(loss, table)
    $DENSE
    norm = plait.GlobalNorm(g)
    scale = Reciprocal(norm)
    step = Add(step, i64[]{1})
    $UPDATE
    return loss)";
  const Program program = ProgramOf(absl::StrReplaceAll(
      kProgram, {{"$DENSE", dense ? "g = Mul(g, 1)" : ""}, {"$UPDATE", update}}));
  std::unique_ptr<Session> session = Session::Create(program, options).value();
  EXPECT_TRUE(session->SetState("rate", Tensor::Scalar(0.125)).ok());
  return session;
}

std::vector<Tensor> Lookups(const std::vector<int64_t>& indices, float target = 1) {
  return {Tensor::Vector<int64_t>(indices), Tensor::Scalar(target)};
}

void Train(Session& session) {
  for (const std::vector<int64_t>& indices :
       {std::vector<int64_t>{5, 2999, 5, 0}, {-1, 1500, 1499}, {7, 5, 5, 5}}) {
    ASSERT_EQ(session.GetFunction().value()->Run(Lookups(indices)).status(), absl::OkStatus());
  }
}

void ExpectSameState(Session& actual, Session& expected, double tolerance) {
  for (const std::string& name : actual.state_names()) {
    EXPECT_LE(RelativeError(actual.GetState(name).value(), expected.GetState(name).value()),
              tolerance)
        << name;
  }
}

class Optimizer : public testing::TestWithParam<const char*> {};

TEST_P(Optimizer, GivesTheDenseResultFromAListOfRows) {
  const auto reference = TableSession(GetParam(), true, {.kernels = KernelTier::kReference});
  Train(*reference);
  for (int threads : {1, 3}) {
    const auto dense = TableSession(GetParam(), true, {.threads = threads});
    const auto sparse = TableSession(GetParam(), false, {.threads = threads});
    Train(*dense);
    Train(*sparse);
    ExpectSameState(*dense, *reference, 1e-6);
    ExpectSameState(*sparse, *reference, 1e-6);
  }
}

TEST_P(Optimizer, NeedsNoRoomForATableAndPassesTheCheck) {
  const auto session = TableSession(GetParam(), false, {});
  Function& step = *session->GetFunction().value();
  EXPECT_LT(step.Stats(Lookups({1, 2})).value().arena_bytes, 4096);
  EXPECT_THAT(step.Check(Lookups({1, 2})).value().failures, testing::IsEmpty());
  ExpectSameState(*session, *TableSession(GetParam(), false, {}), 0);
}

TEST_P(Optimizer, LeavesNoTraceOfAStepThatFails) {
  const auto clean = TableSession(GetParam(), false, {});
  const auto troubled = TableSession(GetParam(), false, {});
  Function& step = *troubled->GetFunction().value();
  EXPECT_THAT(step.Run(Lookups({1}, NAN)).status().message(), HasSubstr("\"loss\" is not finite"));
  EXPECT_THAT(step.Run(Lookups({3000})).status().message(),
              HasSubstr("index 3000 is out of range"));
  ASSERT_TRUE(troubled->SetState("rate", Tensor::Scalar<double>(INFINITY)).ok());
  EXPECT_THAT(step.Run(Lookups({1})).status().message(), HasSubstr("the learning rate"));
  ASSERT_TRUE(troubled->SetState("rate", Tensor::Scalar(0.125)).ok());
  Train(*clean);
  Train(*troubled);
  ExpectSameState(*troubled, *clean, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Of, Optimizer,
    testing::Values(
        "table = plait.Accumulate(table, g, rate)", "table = plait.Sgd(table, g, rate, 0)",
        "table = plait.Sgd(table, g, rate, 0.5, scale)",
        "table, m = plait.Momentum(table, m, g, rate, 0, step, 0.9, 0.5, scale)",
        "table, m = plait.Momentum(table, m, g, rate, 0.5, step, 0.9, 0) {nesterov=1}",
        "table, m, v = plait.Adam(table, m, v, g, rate, 0, step, 0.9, 0.99, 1e-6)",
        "table, m, v = plait.AdamW(table, m, v, g, rate, 0.5, step, 0.9, 0.99, 1e-6, scale)"));

std::vector<double> Results(Session& session) {
  std::vector<double> numbers;
  for (const std::vector<Tensor> results = session.GetFunction().value()->Run({}).value();
       const Tensor& result : results) {
    numbers.push_back(result.ToDoubles()[0]);
  }
  return numbers;
}

// Each update reads what the run found, or what an earlier op made, whichever of them run in place.
TEST(Updates, KeepTheMeaningOfTheProgram) {
  const auto session = Session::Create(ProgramOf(R"(
    state a: f32[2], b: f32[2], c: f32[2], d: f32[2], old: f32[2]
    old = Identity(a)
    next = plait.Accumulate(a, b, 1)
    b = plait.Accumulate(b, a, 10)
    a = Identity(next)
    c = plait.Accumulate(c, c, 1)
    d = plait.Accumulate(old, d, 1)
    return c, old)"))
                           .value();
  for (const auto& [name, value] : {std::pair("a", 1.0F), {"b", 2.0F}, {"c", 3.0F}, {"d", 4.0F}}) {
    ASSERT_TRUE(session->SetState(name, Tensor::Vector<float>({value, value})).ok());
  }
  EXPECT_THAT(Results(*session), testing::ElementsAre(6, 1));
  for (const auto& [name, value] : {std::pair("a", 3), {"b", 12}, {"c", 6}, {"d", 5}, {"old", 1}}) {
    EXPECT_EQ(session->GetState(name).value().ToDoubles()[1], value) << name;
  }
}

TEST(Adam, TakesAFirstStepOfTheLearningRateAndNeedsAnEpsilon) {
  const auto run = [](const char* epsilon) {
    const auto session =
        Session::Create(ProgramOf(absl::StrCat(
                            "state p: f32[1], m: f32[1], v: f32[1]\n",
                            "p, m, v = plait.Adam(p, m, v, f32[1]{40}, 0.25, 0, 1, 0.9, 0.999, ",
                            epsilon, ")\nreturn p")))
            .value();
    return session->GetFunction().value()->Run({});
  };
  EXPECT_NEAR(run("1e-8").value()[0].ToDoubles()[0], -0.25, 1e-6);
  EXPECT_THAT(run("0").status().message(), HasSubstr("epsilon must be above 0"));
}

TEST(AnOptimizer, ChecksAGradientThatTheCallerSupplies) {
  const auto session = Session::Create(ProgramOf(R"(
    input g: f32[2]
    state w: f32[2]
    w = plait.Sgd(w, g, 1, 0)
    return g)"))
                           .value();
  EXPECT_THAT(session->GetFunction().value()->Run({TensorOf("f32[2]{1, nan}")}).status().message(),
              HasSubstr("op \"w\" (plait.Sgd): its gradient is not finite"));
  EXPECT_THAT(session->GetState("w").value().ToDoubles(), testing::Each(0));
}

TEST(AFrozenLayer, GetsNoBackwardPass) {
  const auto session = Session::Create(ProgramOf(R"(
    input x: f32[1,2,5,5]
    state frozen: f32[2,2,3,3], w: f32[2,2,3,3]
    h = Conv(x, frozen)
    y = Conv(h, w)
    g = plait.Gradient(y, w)
    return g)"))
                           .value();
  const std::string plan =
      session->GetFunction().value()->Explain({TensorOf("f32[1,2,5,5]")}).value();
  EXPECT_THAT(plan, HasSubstr("ConvWeightGradient"));
  EXPECT_THAT(plan, Not(HasSubstr("ConvInputGradient")));
}

}  // namespace
}  // namespace plait
