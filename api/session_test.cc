#include "api/session.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/counting_allocator.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/cpu_quota.h"
#include "device/cpu/test_thread_pool.h"
#include "formats/program_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/random_costs.h"

namespace plait {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr std::string_view kHeader = "version: 1 opset: 21 ";

constexpr std::string_view kAccumulator = R"(
  state { name: "total" dtype: FLOAT32 shape: [2] }
  constants { name: "axes" dtype: INT64 shape: [1] ints: [0] }
  blocks {
    inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] }
    ops { type: "Neg" inputs: "total" outputs: "before" }
    ops { type: "Relu" inputs: "x" outputs: "t" device: "cpu" }
    ops {
      type: "ReduceSum" inputs: ["t", "axes"] outputs: "t"
      attrs { key: "keepdims" value { i: 0 } }
    }
    ops { name: "accumulate" type: "Add" inputs: ["total", "t"] outputs: "total" }
    outputs: ["before", "total"]
  })";

// `step` moves `up` and `down` apart and draws a number, unless `index` is out of range.
constexpr std::string_view kSeesaw = R"(
  state { name: "up" dtype: FLOAT32 shape: [512] }
  state { name: "down" dtype: FLOAT32 shape: [512] }
  constants { name: "one" dtype: FLOAT32 floats: 1 }
  blocks {
    name: "step"
    inputs { name: "index" dtype: INT64 }
    ops { type: "Add" inputs: ["up", "one"] outputs: "up" }
    ops { type: "Sub" inputs: ["down", "one"] outputs: "down" }
    ops { type: "RandomNormalLike" inputs: "one" outputs: "noise" }
    ops { name: "pick" type: "Gather" inputs: ["up", "index"] outputs: "count" location: "m.py:7" }
    outputs: ["count", "noise"]
  }
  blocks {
    name: "balance"
    inputs { name: "zeros" dtype: FLOAT32 shape: [-1, 1] }
    ops { type: "Add" inputs: ["up", "zeros"] outputs: "a" }
    ops { type: "Sub" inputs: ["zeros", "down"] outputs: "b" }
    ops { type: "Concat" inputs: ["a", "b"] outputs: "both" attrs { key: "axis" value { i: 1 } } }
    outputs: "both"
  })";

absl::StatusOr<std::unique_ptr<Session>> TryOpen(std::string_view text,
                                                 const SessionOptions& options = {.threads = 1}) {
  Program program = ParseProgramText(absl::StrCat(kHeader, text)).value();
  program.source = "m.pbtxt";
  return Session::Create(std::move(program), options);
}

std::unique_ptr<Session> Open(std::string_view text,
                              const SessionOptions& options = {.threads = 1}) {
  return TryOpen(text, options).value();
}

absl::StatusOr<std::vector<Tensor>> RunFirst(Session& session, const Tensor& input) {
  return session.GetFunction().value()->Run({input});
}

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

Tensor Rows() { return Tensor::Of<float>({2, 2}, {1, -2, 3, 4}); }
Tensor Index(int64_t index) { return Tensor::Scalar(index); }

TEST(Session, RunsTheAccumulatorFromAFile) {
  const std::string path = testing::TempDir() + "accumulator.pbtxt";
  std::ofstream(path) << kHeader << kAccumulator;
  const std::unique_ptr<Session> session = Session::Load(path).value();
  EXPECT_EQ(session->threads(), AvailableCpus());
  EXPECT_THAT(session->GetFunction().value()->output_names(), ElementsAre("before", "total"));

  const std::vector<Tensor> first = RunFirst(*session, Rows()).value();
  const std::vector<Tensor> second = RunFirst(*session, Rows()).value();
  EXPECT_THAT(second[0].ToDoubles(), ElementsAre(-4, -4));
  EXPECT_THAT(second[1].ToDoubles(), ElementsAre(8, 8));
  EXPECT_THAT(first[1].ToDoubles(), ElementsAre(4, 4));
  EXPECT_THAT(ErrorOf(Session::Load(path + ".missing.pb")), StartsWith(path + ".missing.pb: "));
}

TEST(Session, GivesResultsThatAreTheCallersOwn) {
  std::unique_ptr<Session> session = Open(kAccumulator);
  const Tensor x = Rows();
  const std::vector<Tensor> results =
      session->GetFunction("", {"total", "total", "x", "axes"}).value()->Run({x}).value();
  for (const Tensor& result : {results[0], results[2]}) result.span<float>()[0] = 99;
  results[3].span<int64_t>()[0] = 1;
  EXPECT_TRUE(Identical(x, Rows()));
  EXPECT_THAT(RunFirst(*session, x).value()[1].ToDoubles(), ElementsAre(8, 8));
  session = nullptr;
  EXPECT_THAT(results[1].ToDoubles(), ElementsAre(4, 4));
}

TEST(Session, FetchesTheLastValueOfAnyVariableAndStillCommits) {
  const std::unique_ptr<Session> session = Open(kAccumulator);
  Function* function = session->GetFunction("", {"t"}).value();
  EXPECT_EQ(session->GetFunction("", {"t"}).value(), function);
  EXPECT_THAT(function->Run({Rows()}).value()[0].ToDoubles(), ElementsAre(4, 4));
  EXPECT_THAT(session->GetState("total").value().ToDoubles(), ElementsAre(4, 4));
}

TEST(Session, TakesInputsOfAnyStridesAndSizes) {
  const auto total = [](const Tensor& x) {
    return RunFirst(*Open(kAccumulator), x).value()[1].ToDoubles();
  };
  EXPECT_THAT(total(Rows().Transpose({1, 0})), ElementsAre(1, 7));
  EXPECT_THAT(total(Tensor::Scalar(1.0F).Broadcast({5, 2})), ElementsAre(5, 5));
  EXPECT_THAT(total(Rows().Slice(0, 0, 0)), ElementsAre(0, 0));
}

TEST(Session, CopiesStateInAndOut) {
  const std::unique_ptr<Session> session = Open(kAccumulator);
  EXPECT_THAT(session->state_names(), ElementsAre("total"));
  ASSERT_TRUE(session->SetState("total", Tensor::Vector<float>({1, 2}).Slice(0, 1, 2, -1)).ok());
  const Tensor before = session->GetState("total").value();
  EXPECT_THAT(RunFirst(*session, Rows()).value()[1].ToDoubles(), ElementsAre(6, 5));
  EXPECT_THAT(before.ToDoubles(), ElementsAre(2, 1));
}

TEST(Session, DescribesAndChecksAPlanWithoutChangingState) {
  const std::unique_ptr<Session> session = Open(kAccumulator);
  Function& function = *session->GetFunction().value();
  EXPECT_EQ(function.Stats({Rows()}).value().strands, 2) << "the ops, then the commit";
  EXPECT_THAT(function.Explain({Rows()}).value(),
              AllOf(HasSubstr("commit total"), HasSubstr("strand 0\n"),
                    HasSubstr("%0 in arena[0:8]"), HasSubstr("before in output 0[0:8]")));
  const CheckReport report = function.Check({Rows()}).value();
  EXPECT_EQ(report.kernels, 4);
  EXPECT_THAT(report.failures, ElementsAre());
  EXPECT_THAT(session->GetState("total").value().ToDoubles(), Each(0));
}

TEST(Session, DrawsBySeedAndBySuccessfulRun) {
  const auto draw = [](Session& session) {
    return RunFirst(session, Index(0)).value()[1].ToDoubles();
  };
  const std::unique_ptr<Session> steady = Open(kSeesaw, {.threads = 1, .seed = 7});
  const std::vector<double> first = draw(*steady);
  const std::vector<double> second = draw(*steady);
  EXPECT_NE(first, second);
  EXPECT_NE(draw(*Open(kSeesaw, {.threads = 1, .seed = 8})), first);

  const std::unique_ptr<Session> stumbling = Open(kSeesaw, {.threads = 1, .seed = 7});
  EXPECT_EQ(draw(*stumbling), first);
  EXPECT_EQ(ErrorOf(RunFirst(*stumbling, Index(512))),
            "m.pbtxt: op \"pick\" (Gather) at m.py:7: index 512 is out of range: axis 0 takes -512 "
            "to 511");
  EXPECT_THAT(stumbling->GetState("down").value().ToDoubles(), Each(-1));
  EXPECT_EQ(draw(*stumbling), second);
}

TEST(Session, ChangesNoStateWhenMemoryRunsOutAtAnyPoint) {
  const SessionOptions options = {.threads = 1, .contexts = {CreateCpuContext()}};
  options.contexts[0]->SetAllocator(MemoryKind::kDevice, std::make_shared<CountingAllocator>());
  const std::unique_ptr<Session> session = Open(kAccumulator, options);
  for (size_t cap = options.contexts[0]->Stats().in_use;; ++cap) {
    options.contexts[0]->SetCap(MemoryKind::kDevice, cap);
    const absl::Status status = RunFirst(*session, Rows()).status();
    if (status.ok()) break;
    ASSERT_TRUE(absl::IsResourceExhausted(status)) << status;
  }
  EXPECT_THAT(session->GetState("total").value().ToDoubles(), ElementsAre(4, 4));
  EXPECT_THAT(ErrorOf(TryOpen(kSeesaw, options)),
              StartsWith("m.pbtxt: state \"up\": cpu is out of memory"));
}

TEST(Session, CountsTheCopyOfAStridedInputAgainstItsCap) {
  const SessionOptions options = {.threads = 1, .contexts = {CreateCpuContext()}};
  options.contexts[0]->SetCap(MemoryKind::kDevice, 1000);
  EXPECT_THAT(
      ErrorOf(RunFirst(*Open(kAccumulator, options), Tensor::Scalar(1.0F).Broadcast({500, 2}))),
      StartsWith("m.pbtxt: input \"x\": cpu is out of memory"));
}

// Readers never see half a step, and no step is lost, while plans come and go under them.
void ExpectStepsAreAtomic(const std::shared_ptr<ThreadPool>& pool) {
  constexpr int kPairs = 3;
  constexpr int kRuns = 100;
  const std::unique_ptr<Session> session =
      Open(kSeesaw,
           {.max_cached_plans = 2, .pool = pool, .cost_model = std::make_shared<RandomCosts>(1)});
  const auto write = [&] {
    for (int i = 0; i < kRuns; ++i) {
      EXPECT_TRUE(RunFirst(*session, Index(0)).ok());
      EXPECT_FALSE(RunFirst(*session, Index(999)).ok());
    }
  };
  const auto read = [&] {
    for (int i = 0; i < kRuns; ++i) {
      const Tensor zeros = Tensor::Zeros({DType::kFloat32, {1 + i % 4, 1}}).value();
      for (const Tensor& seen : {session->GetFunction("balance").value()->Run({zeros}).value()[0],
                                 session->GetState("up").value()}) {
        EXPECT_EQ(std::ranges::count(seen.span<float>(), *seen.data<float>()), seen.elements());
      }
    }
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < kPairs; ++i) {
    threads.emplace_back(write);
    threads.emplace_back(read);
  }
  threads.clear();
  EXPECT_THAT(session->GetState("up").value().ToDoubles(), Each(kPairs * kRuns));
}

TEST(Session, RunsFromManyThreadsAtOnce) {
  ExpectStepsAreAtomic(ShufflingThreadPool(4));
  ExpectStepsAreAtomic(TbbPoolUnlessTsan(1));
  ExpectStepsAreAtomic(TbbPoolUnlessTsan(4));
}

TEST(SessionErrors, NameTheInput) {
  const std::unique_ptr<Session> session = Open(kAccumulator);
  Function& function = *session->GetFunction().value();
  EXPECT_EQ(ErrorOf(function.Run({})), "m.pbtxt: expected 1 inputs, but got 0");
  EXPECT_EQ(ErrorOf(function.Run({Index(0)})),
            "m.pbtxt: input \"x\" has the wrong dtype: expected f32[?,2], but got i64[]");
  EXPECT_EQ(ErrorOf(function.Run({Rows().Reshape({1, 4})})),
            "m.pbtxt: input \"x\" has the wrong shape: expected f32[?,2], but got f32[1,4]");
  EXPECT_EQ(ErrorOf(function.Arrange({{"y", Rows()}, {"y", Rows()}})),
            "m.pbtxt: input \"y\" is given twice; input \"x\" (f32[?,2]) is missing; there is no "
            "input named \"y\"");
}

TEST(SessionErrors, RefuseATensorThatCannotBeRead) {
  const std::unique_ptr<Session> session = Open(kAccumulator);
  const auto on_gpu = [](Shape shape) {
    return Tensor({DType::kFloat32, shape}, RowMajorStrides(shape), {.place = {DeviceKind::kCuda}},
                  0);
  };
  EXPECT_EQ(ErrorOf(RunFirst(*session, on_gpu({1, 2}))),
            "m.pbtxt: input \"x\" is on cuda:0, which the session does not use");
  EXPECT_EQ(session->SetState("total", on_gpu({2})).message(),
            "m.pbtxt: the value given for state \"total\" is not in host memory");
  EXPECT_THAT(ErrorOf(RunFirst(*session, Tensor::Scalar(1.0F).Broadcast({1LL << 62, 2}))),
              AllOf(StartsWith("m.pbtxt: input \"x\": "), HasSubstr("64 TiB")));
}

TEST(SessionErrors, SayWhatTheProgramHas) {
  const std::unique_ptr<Session> session = Open(kSeesaw);
  EXPECT_THAT(session->entry_names(), ElementsAre("step", "balance"));
  EXPECT_EQ(ErrorOf(session->GetFunction("train")),
            R"(m.pbtxt: there is no entry named "train"; the program has "step", "balance")");
  EXPECT_EQ(ErrorOf(session->GetFunction("step", {"both"})),
            R"(m.pbtxt: entry "step": there is no value named "both" to return)");
  EXPECT_EQ(ErrorOf(session->GetState("one")),
            R"(m.pbtxt: there is no state named "one"; the program has "up", "down")");
  EXPECT_EQ(session->SetState("up", Rows()).message(),
            R"(m.pbtxt: state "up" is f32[512], but the value given is f32[2,2])");
}

TEST(SessionErrors, ComeAtOnceForAFaultInAnyEntry) {
  const auto refusal = [](std::string_view ops) {
    return ErrorOf(
        TryOpen(absl::StrCat(kAccumulator, R"(blocks { name: "other" outputs: "y" )", ops, "}")));
  };
  EXPECT_THAT(refusal(R"(ops { type: "Neg" inputs: "x" outputs: "y" })"),
              StartsWith(R"(m.pbtxt: entry "other": op #0 (Neg): reads "x", which is undefined)"));
  EXPECT_THAT(refusal(R"(ops { name: "a" type: "Neg" inputs: "total" outputs: "y" after: "a" })"),
              HasSubstr("ordering cycle"));
  EXPECT_THAT(refusal(R"(ops { type: "Neg" inputs: "total" outputs: "y" device: "cuda" })"),
              HasSubstr("op #0 (Neg): device cuda:0 is unavailable"));
  EXPECT_THAT(
      refusal(R"(ops { type: "Frob" outputs: "y" } ops { type: "Nicate" outputs: "y" })"),
      AllOf(StartsWith("m.pbtxt: unsupported ops"), HasSubstr("Frob"), HasSubstr("Nicate")));
}

TEST(SessionErrors, NameTheOption) {
  EXPECT_THAT(ErrorOf(TryOpen(kAccumulator, {.threads = -1})), HasSubstr("threads must be from 0"));
  EXPECT_THAT(ErrorOf(TryOpen(kAccumulator, {.max_cached_plans = -1})),
              HasSubstr("max_cached_plans"));
  EXPECT_THAT(ErrorOf(TryOpen(kAccumulator, {.streams = 33})), HasSubstr("streams must be from 0"));
  EXPECT_THAT(ErrorOf(TryOpen(kAccumulator, {.device = {DeviceKind::kCuda, 999}})),
              HasSubstr("device cuda:999 is unavailable"));
}

}  // namespace
}  // namespace plait
