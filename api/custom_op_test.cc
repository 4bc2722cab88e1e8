#include <stdexcept>

#include "api/trainee_testing.h"
#include "tests/random_costs.h"

namespace plait {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;

std::vector<TensorType> LikeFirstInput(absl::Span<const TensorType> inputs, const Attributes&) {
  return {inputs[0]};
}

absl::StatusOr<std::vector<Tensor>> RunOps(std::vector<Op> ops, std::vector<std::string> outputs,
                                           const SessionOptions& options) {
  Program program = {.opset = 21, .constants = {{"three", Tensor::Scalar(int64_t{3})}}};
  program.blocks = {{"", {{"x"}}, std::move(ops), std::move(outputs)}};
  const absl::StatusOr<std::unique_ptr<Session>> session = Session::Create(program, options);
  if (!session.ok()) return session.status();
  return (*session)->GetFunction().value()->Run({Tensor::Vector<float>({1, 2})});
}

// `x` squared and `x`, each times an integer and the attribute "by".
CustomOp Powers(int* calls) {
  const auto factor = [](const CustomCall& call) {
    const bool given = call.attrs.Find("by") != nullptr;
    return static_cast<float>(call.inputs[1].ToInts()[0]) * (given ? call.attrs.Float("by") : 1);
  };
  return {
      .type = "test.Powers",
      .inputs = 2,
      .outputs = 2,
      .shape = [](auto inputs, const auto&) { return std::vector(2, inputs[0]); },
      .kernel =
          [=](const CustomCall& call) {
            ++*calls;
            for (int i = 0; const float x : call.inputs[0].span<float>()) {
              call.outputs[0].data<float>()[i] = factor(call) * x * x;
              call.outputs[1].data<float>()[i++] = factor(call) * x;
            }
            return absl::OkStatus();
          },
      .gradient =
          [=](const CustomCall& call) {
            const auto at = [&](int input, int i) { return call.inputs[input].data<float>()[i]; };
            for (int i = 0; i < call.inputs[0].elements(); ++i) {
              call.outputs[0].data<float>()[i] += 2 * at(3, i) * at(4, i) + factor(call) * at(5, i);
            }
            return absl::OkStatus();
          }};
}

TEST(CustomOps, ThatArePureAreMergedAndDropped) {
  int calls = 0;
  const std::vector<Tensor> results =
      RunOps({{"test.Powers", "", {"x", "three"}, {"a", "unused"}},
              {"test.Powers", "", {"x", "three"}, {"unused", "b"}},
              {"test.Powers", "", {"b", "three"}, {"unused", "unused too"}},
              {"test.Powers", "", {"x", "three"}, {"c", "unused"}, {{"by", 2.0F}}}},
             {"a", "b", "c"}, {.threads = 1, .custom_ops = {Powers(&calls)}})
          .value();
  EXPECT_THAT(results[0].ToDoubles(), ElementsAre(3, 12));
  EXPECT_THAT(results[1].ToDoubles(), ElementsAre(3, 6));
  EXPECT_THAT(results[2].ToDoubles(), ElementsAre(6, 24));
  EXPECT_EQ(calls, 2);
}

TEST(CustomOps, AreDifferentiatedByTheirOwnGradientOrRefusedByName) {
  int calls = 0;
  const std::vector<Op> ops = {
      {"test.Powers", "mine", {"x", "three"}, {"square", "line"}, {{"by", 2.0F}}},
      {"Add", "", {"square", "line"}, {"both"}},
      {"plait.Gradient", "", {"both", "x"}, {"of both"}},
      {"plait.Gradient", "", {"square", "x"}, {"of square"}}};
  CustomOp powers = Powers(&calls);
  const auto run = [&] {
    return RunOps(ops, {"of both", "of square"}, {.threads = 1, .custom_ops = {powers}});
  };
  for (const Strings& reads : {Strings(), Strings{"a table"}}) {
    powers.reads = reads;
    calls = 0;
    const std::vector<Tensor> gradients = run().value();
    EXPECT_THAT(gradients[0].ToDoubles(), ElementsAre(18, 30));
    EXPECT_THAT(gradients[1].ToDoubles(), ElementsAre(12, 24));
    EXPECT_EQ(calls, 1);
  }
  powers.gradient = nullptr;
  EXPECT_THAT(run(),
              FailsWith(StatusCode::kUnimplemented, "op \"mine\" (test.Powers) has no gradient"));
}

// Nothing but the resource orders these ops, and the scheduler is tempted to part them.
TEST(CustomOps, ThatShareAResourceKeepTheProgramsOrder) {
  float cell = 0;
  const CustomOp put = {.type = "test.Put",
                        .inputs = 0,
                        .outputs = 0,
                        .writes = {"cell"},
                        .shape = [](auto, const auto&) { return std::vector<TensorType>(); },
                        .kernel =
                            [&](const CustomCall& call) {
                              cell = call.attrs.Float("value");
                              return absl::OkStatus();
                            }};
  const CustomOp get = {.type = "test.Get",
                        .reads = {"cell"},
                        .shape = LikeFirstInput,
                        .kernel = [&](const CustomCall& call) {
                          std::ranges::fill(call.outputs[0].span<float>(), cell);
                          return absl::OkStatus();
                        }};
  std::vector<Op> ops;
  std::vector<std::string> outputs;
  std::vector<double> expected;
  for (int round = 1; round <= 8; ++round) {
    for (const int value : {-1, round}) {
      ops.push_back({"test.Put", "", {}, {}, {{"value", static_cast<float>(value)}}});
    }
    for (int reader = 0; reader < 3; ++reader) {
      outputs.push_back(std::to_string(outputs.size()));
      ops.push_back({"test.Get", "", {"x"}, {outputs.back()}});
      expected.push_back(round);
    }
  }
  ops.push_back({"test.Put", "", {}, {}, {{"value", 99.0F}}});
  const std::shared_ptr<ThreadPool> pool = ShufflingThreadPool(4);
  for (int seed = 0; seed < 20; ++seed) {
    const RunResult results = RunOps(ops, outputs,
                                     {.custom_ops = {put, get},
                                      .pool = pool,
                                      .cost_model = std::make_shared<RandomCosts>(seed)});
    std::vector<double> seen;
    for (const Tensor& result : results.value()) seen.push_back(result.ToDoubles()[0]);
    EXPECT_EQ(seen, expected);
    EXPECT_EQ(cell, 99);
  }
}

TEST(CustomOps, ThatFailOrThrowFailTheStepCleanly) {
  Training t;
  t.hook = [] { return absl::UnavailableError("the table is away"); };
  EXPECT_THAT(t.train->Run(Batch()),
              FailsWith(StatusCode::kUnavailable, "m.pb: op #6 (test.Hook): the table is away"));
  t.hook = []() -> absl::Status { throw std::runtime_error("no luck"); };
  EXPECT_THAT(t.train->RunAsync(Batch()).value().result.get(),
              FailsWith(StatusCode::kUnknown, "(test.Hook): an exception was thrown: no luck"));
  int calls = 0;
  t.hook = [&] {
    ++calls;
    return absl::OkStatus();
  };
  EXPECT_THAT(t.train->Check(Batch()).value().failures, ElementsAre());
  EXPECT_EQ(calls, 1);
  ExpectOnlyStepsTaken(t, 0);
}

TEST(CustomOps, ThatAreBadlyDeclaredOrUsedAreRefused) {
  int calls = 0;
  const Op use = {"test.Powers", "", {"x", "three"}, {"a", "b"}};
  const std::pair<void (*)(CustomOp&), const char*> cases[] = {
      {[](CustomOp& op) { op.type = "Add"; }, "custom op \"Add\": that type is Plait's own"},
      {[](CustomOp& op) { op.kernel = nullptr; }, "needs a shape rule and a kernel"},
      {[](CustomOp& op) { op.inputs = -1; }, "must have from 0"},
      {[](CustomOp& op) { op.outputs = 0; }, "would never run"},
      {[](CustomOp& op) { op.inputs = 1; }, "expected 1 input, but there are 2"},
      {[](CustomOp& op) { op.shape = LikeFirstInput; }, "its shape rule gave 1 types, not 2"},
      {[](CustomOp& op) {
         op.shape = [](auto, const auto&) {
           return std::vector(2, TensorType{DType::kFloat32, {-1}});
         };
       },
       "bad result"}};
  for (const auto& [spoil, fault] : cases) {
    CustomOp op = Powers(&calls);
    spoil(op);
    EXPECT_THAT(RunOps({use}, {"a"}, {.threads = 1, .custom_ops = {op}}),
                FailsWith(StatusCode::kInvalidArgument, fault));
  }
  EXPECT_THAT(RunOps({use}, {"a"}, {.custom_ops = {Powers(&calls), Powers(&calls)}}),
              FailsWith(StatusCode::kInvalidArgument, "defined twice"));
  EXPECT_THAT(RunOps({use}, {"a"}, {}), FailsWith(StatusCode::kUnimplemented, "test.Powers"));
  EXPECT_EQ(calls, 0);
}

}  // namespace
}  // namespace plait
