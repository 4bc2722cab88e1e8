// Steps that devices or ranks share, against the same on one host.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/session.h"
#include "device/comm/threads_testing.h"
#include "device/cpu/test_thread_pool.h"
#include "executor/check.h"
#include "gmock/gmock.h"
#include "graph/test_notation.h"
#include "gtest/gtest.h"
#include "tests/adversarial_device.h"
#include "tests/shared_steps.h"

namespace plait {
namespace {

using testing::HasSubstr;
using Member = absl::FunctionRef<void(const SessionOptions&)>;

struct Crew {
  std::string_view name;
  int devices;  // In each process, or 0 for the host.
  int ranks;
  KernelTier tier;
};

constexpr Crew kCrews[] = {{"TwoDevices", 2, 1, KernelTier::kReference},
                           {"ThreeDevices", 3, 1, KernelTier::kPortable},
                           {"TwoRanks", 0, 2, KernelTier::kReference},
                           {"ThreeRanks", 0, 3, KernelTier::kPortable},
                           {"RanksOnDevices", 1, 2, KernelTier::kPortable}};

// Calls `member` for each rank, with options for its session.
void Muster(const Crew& crew, bool sharded, Member member) {
  OnRanks(crew.ranks, [&](const std::shared_ptr<Ranks>& ranks) {
    const auto adversary = std::make_shared<Adversary>();
    SessionOptions options = {.streams = 2,
                              .kernels = crew.tier,
                              .pool = ShufflingThreadPool(2),
                              .ranks = ranks,
                              .shard_optimizer = sharded};
    for (int index = 0; index < crew.devices; ++index) {
      const Place place = {DeviceKind::kOpenCl, static_cast<int16_t>(index)};
      options.devices.push_back(AdversarialDevice(adversary, place, crew.tier));
      (index == 0 ? options.device : options.replicas.emplace_back()) = place;
    }
    member(options);
    EXPECT_THAT(adversary->tally().violations, testing::IsEmpty());
  });
}

std::unique_ptr<Session> OpenShared(const Program& program, const SessionOptions& options) {
  return Session::Create(program, options).value();
}

RunResult StepOf(Session& session, const std::vector<Tensor>& batch,
                 const RunOptions& options = {}) {
  return session.GetFunction().value()->Run(batch, options);
}

// The shares of ranks are far from even: the last has one sample if it can, and the first the rest.
std::pair<int64_t, int64_t> RangeOf(const Ranks& ranks, int64_t samples) {
  const auto start = [&](int rank) {
    return rank == 0 ? 0 : std::max<int64_t>(samples - (ranks.size() - rank), 0);
  };
  return {start(ranks.rank()), start(ranks.rank() + 1) - start(ranks.rank())};
}

std::vector<Tensor> ShareOf(std::vector<Tensor> batch, const Ranks& ranks) {
  const auto [start, count] = RangeOf(ranks, batch[0].shape()[0]);
  for (Tensor& input : batch) {
    if (input.rank() > 0) input = input.Slice(0, start, count);
  }
  return batch;
}

void ExpectNear(const Tensor& got, const Tensor& wanted, std::string_view name) {
  const double tolerance = wanted.dtype() == DType::kFloat16 ? 2e-3 : 2e-5;
  EXPECT_LE(RelativeError(got, wanted.Dense().value()), tolerance) << name;
}

void ExpectSameState(const Session& shared, const Session& single) {
  const std::vector<NamedTensor> got = shared.Snapshot().value(),
                                 wanted = single.Snapshot().value();
  for (size_t i = 0; i < got.size(); ++i) ExpectNear(got[i].value, wanted[i].value, got[i].name);
  EXPECT_TRUE(shared.ReplicasAgree().value());
}

class SharedStepTest : public testing::TestWithParam<std::tuple<Crew, SharedStep, bool>> {};

TEST_P(SharedStepTest, FollowsOneDevice) {
  const auto& [crew, step, sharded] = GetParam();
  const Program program = ProgramOf(step);
  Muster(crew, sharded, [&](const SessionOptions& options) {
    const auto single = OpenShared(program, {.threads = 1, .kernels = KernelTier::kReference});
    const auto shared = OpenShared(program, options);
    std::mt19937 random(2);
    for (int64_t samples : {7, 7, 7, 2, 1, 6}) {
      SCOPED_TRACE(samples);
      const std::vector<Tensor> batch = RandomBatch(samples, random);
      const std::vector<Tensor> wanted = StepOf(*single, batch).value();
      const RunResult got = StepOf(*shared, ShareOf(batch, *options.ranks));
      ASSERT_EQ(got.status(), absl::OkStatus());
      for (size_t i = 0; i < wanted.size(); ++i) {
        const std::string& name = program.blocks[0].outputs[i];
        const auto [start, count] = RangeOf(*options.ranks, samples);
        const bool whole = (*got)[i].type() == wanted[i].type();
        ExpectNear((*got)[i], whole ? wanted[i] : wanted[i].Slice(name == "turned", start, count),
                   name);
      }
    }
    ExpectSameState(*shared, *single);
  });
}

INSTANTIATE_TEST_SUITE_P(Replicas, SharedStepTest,
                         testing::Combine(testing::ValuesIn(kCrews),
                                          testing::ValuesIn(SharedSteps()), testing::Bool()),
                         [](const auto& info) {
                           return absl::StrCat(std::get<0>(info.param).name,
                                               std::get<1>(info.param).name,
                                               std::get<2>(info.param) ? "Sharded" : "");
                         });

class CrewTest : public testing::TestWithParam<std::tuple<Crew, bool>> {
 protected:
  static void Each(Member member) {
    Muster(std::get<0>(GetParam()), std::get<1>(GetParam()), member);
  }

  const Program program_ = ProgramOf(SharedSteps()[0]);
};

TEST_P(CrewTest, AllCommitOrNoneDoes) {
  Each([&](const SessionOptions& options) {
    const auto single = OpenShared(program_, {.threads = 1});
    const auto shared = OpenShared(program_, options);
    std::mt19937 random(3);
    for (const auto& [spoilt, culprit] :
         {std::pair{0, "(plait.Gradient)"}, {1, "(Gather)"}, {2, "(SoftmaxCrossEntropyLoss)"}}) {
      std::vector<Tensor> batch = RandomBatch(5, random);
      if (spoilt == 0) std::ranges::fill(batch[0].span<float>().last(32), INFINITY);
      batch[2].span<int64_t>().back() = 0;
      if (spoilt > 0) batch[spoilt].span<int64_t>().back() = 1000;
      EXPECT_THAT(StepOf(*shared, ShareOf(batch, *options.ranks)).status().message(),
                  HasSubstr(culprit));
      batch = RandomBatch(5, random);
      ASSERT_EQ(StepOf(*single, batch).status(),
                StepOf(*shared, ShareOf(batch, *options.ranks)).status());
    }
    ExpectSameState(*shared, *single);
  });
}

TEST_P(CrewTest, OneThatCancelsStopsAll) {
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program_, options);
    std::mt19937 random(4);
    const std::stop_source source;
    if (options.ranks->rank() + 1 == options.ranks->size()) source.request_stop();
    const RunResult result = StepOf(*shared, RandomBatch(4, random), {.stop = source.get_token()});
    EXPECT_TRUE(absl::IsCancelled(result.status())) << result.status();
    EXPECT_EQ(shared->state_version(), 0);
  });
}

TEST_P(CrewTest, ACheckpointGoesFromAnyTeamToAnyOther) {
  const std::string first = testing::TempDir() + "/first", second = testing::TempDir() + "/second";
  std::mt19937 random(5);
  const std::array batches = {RandomBatch(5, random), RandomBatch(5, random),
                              RandomBatch(5, random)};
  const auto single = OpenShared(program_, {.threads = 1});
  ASSERT_EQ(StepOf(*single, batches[0]).status(), absl::OkStatus());
  ASSERT_EQ(single->SaveState(first, {{"note", "kept"}}), absl::OkStatus());
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program_, options);
    // Only the first rank needs to see the file.
    const bool is_first = options.ranks->rank() == 0;
    EXPECT_THAT(shared->LoadState(first + "x").status().message(), HasSubstr("firstx"));
    EXPECT_EQ(shared->LoadState(is_first ? first : "").value().at("note"), "kept");
    EXPECT_EQ(StepOf(*shared, ShareOf(batches[1], *options.ranks)).status(), absl::OkStatus());
    EXPECT_EQ(shared->SaveState(is_first ? second : ""), absl::OkStatus());
  });
  const auto resumed = OpenShared(program_, {.threads = 1});
  ASSERT_EQ(resumed->LoadState(second).status(), absl::OkStatus());
  ASSERT_EQ(StepOf(*single, batches[1]).status(), absl::OkStatus());
  ExpectNear(StepOf(*resumed, batches[2]).value()[0], StepOf(*single, batches[2]).value()[0],
             "loss");
  ExpectSameState(*resumed, *single);
}

TEST_P(CrewTest, StateComesFromTheFirstRank) {
  Each([&](const SessionOptions& options) {
    const auto own = [&](const Tensor& like) {
      const Tensor value = Tensor::Allocate(like.type()).value();
      std::iota(value.span<float>().begin(), value.span<float>().end(), options.ranks->rank());
      return value;
    };
    Program program = program_;
    program.state[0].initial = own(*program.state[0].initial);
    const auto shared = OpenShared(program, options);
    EXPECT_EQ(shared->SetState("velocity", own(*program.state[1].initial)), absl::OkStatus());
    for (const char* name : {"filters", "velocity"}) {
      EXPECT_EQ(shared->GetState(name)->span<float>().back(), 53);
    }
    EXPECT_TRUE(shared->ReplicasAgree().value());
  });
}

TEST_P(CrewTest, FixedBatchesAreAveragedAndSoAreABatchNormsStatistics) {
  const Program program = ProgramOf(R"(
    input x: f32[2,1]
    state average: f32[1], w: f32[1]
    y, mean, variance = plait.BatchNorm(x, f32[1]{1}, f32[1]{0})
    average = Identity(mean)
    error = Sub(x, w)
    loss = ReduceSum(error) {keepdims=0}
    dw = plait.Gradient(loss, w)
    w = plait.Sgd(w, dw, 1, 0)
    return loss, error)");
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program, options);
    Tensor x = TensorOf("f32[4,1]{1, 3, 5, 11}");
    const int rank = options.ranks->rank();
    if (options.replicas.empty()) x = x.Slice(0, rank % 2 * 2, rank < 2 ? 2 : 0);
    const std::vector<Tensor> results = StepOf(*shared, {x}).value();
    EXPECT_EQ(results[0].ToDoubles()[0], 10);
    EXPECT_EQ(results[1].ToDoubles(), x.Dense()->ToDoubles());
    EXPECT_EQ(shared->GetState("average")->ToDoubles()[0], 5);
    EXPECT_EQ(shared->GetState("w")->ToDoubles()[0], 2);
  });
}

TEST_P(CrewTest, SamplesLieAlongTheAxisThatIsNamed) {
  const Program program = ProgramOf(R"(
    input x: f32[-1,-1,1], ramp: f32[-1,1,1]
    state total: f32[]
    running = CumSum(x, i64[]{0})
    running = Mul(running, ramp)
    running = Squeeze(running)
    running = ReduceMax(running, [1]) {keepdims=0}
    total = ReduceSum(running) {keepdims=0}
    return total)");
  Each([&](SessionOptions options) {
    options.sample_axes = {{"x", 1}, {"ramp", -1}};
    const auto [start, count] = RangeOf(*options.ranks, 3);
    const Tensor x = TensorOf("f32[2,3,1]").Slice(1, start, count);
    const RunResult result =
        StepOf(*OpenShared(program, options), {x, TensorOf("f32[2,1,1]{1, 10}")});
    ASSERT_EQ(result.status(), absl::OkStatus());
    EXPECT_EQ((*result)[0].ToDoubles()[0], 2 + 70);
  });
}

TEST_P(CrewTest, AWindowThatSlidesOverSamplesSeesThoseOfOtherReplicas) {
  Each([&](SessionOptions options) {
    options.sample_axes = {{"x", 2}};
    const Tensor x = TensorOf("f32[1,1,7]");
    const auto [start, count] = RangeOf(*options.ranks, 7);
    for (const char* call :
         {"Conv(x, f32[1,1,3]{1,2,3})", "ConvTranspose(x, f32[1,1,3]{1,2,3})", "MaxPool(x)",
          "AveragePool(x)", "ConvInteger(bytes, u8[1,1,3]{1,2,3})",
          "QLinearConv(bytes, 1, u8[]{0}, u8[1,1,3]{1,2,3}, 1, u8[]{0}, 1, u8[]{0})"}) {
      const Program program = ProgramOf(absl::StrCat(R"(
          input x: f32[1,1,-1]
          state total: f32[]
          bytes = Cast(x) {to=2}
          y = )",
                                                     call, R"( {kernel_shape=[3], pads=[1,1]}
          y = Cast(y) {to=1}
          total = ReduceSum(y) {keepdims=0}
          return total)"));
      const RunResult got = StepOf(*OpenShared(program, options), {x.Slice(2, start, count)});
      ASSERT_EQ(got.status(), absl::OkStatus());
      ExpectNear((*got)[0], StepOf(*OpenShared(program, {.threads = 1}), {x}).value()[0], call);
    }
  });
}

TEST_P(CrewTest, ABatchNormCountsTheSamplesThatItHasSeen) {
  const Program program = ProgramOf(R"(
    input x: f32[-1,1]
    state unbiased: f32[1]
    y, mean, variance = plait.BatchNorm(x, f32[1]{1}, f32[1]{0})
    n = Size(x)
    n = Cast(n) {to=1}
    fewer = Sub(n, 1)
    factor = Div(n, fewer)
    unbiased = Mul(variance, factor)
    return y)");
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program, options);
    const int ranks = options.ranks->size(), rank = options.ranks->rank();
    const int replicas = ranks + static_cast<int>(options.replicas.size());
    // With one sample each, they take the statistics together.
    for (int each : {2, 1}) {
      const Tensor all = TensorOf("f32[6,1]").Slice(0, 0, each * replicas);
      ASSERT_EQ(StepOf(*shared, {ranks == 1 ? all : all.Slice(0, rank * each, each)}).status(),
                absl::OkStatus());
      EXPECT_NEAR(shared->GetState("unbiased")->ToDoubles()[0],
                  each == 1 && replicas == 3 ? 1 : 0.5, 1e-6);
    }
  });
}

TEST_P(CrewTest, ALossOfOneElementIsNoSample) {
  const Program program = ProgramOf(R"(
    input x: f32[1]
    state w: f32[1]
    loss = Sub(x, w)
    dw = plait.Gradient(loss, w)
    w = plait.Sgd(w, dw, 1, 0)
    return loss)");
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program, options);
    const Tensor x = TensorOf("f32[2]{1, 5}");
    const int rank = options.ranks->rank();
    const RunResult loss =
        StepOf(*shared, {options.replicas.empty() ? x.Slice(0, rank % 2, rank < 2) : x});
    EXPECT_THAT(loss.value()[0].ToDoubles(), testing::ElementsAre(3));
    EXPECT_EQ(shared->GetState("w")->ToDoubles()[0], 1);
  });
}

TEST_P(CrewTest, ACancelledStepKeepsItsPlaceInTheQueue) {
  Each([&](const SessionOptions& options) {
    const auto shared = OpenShared(program_, options);
    std::mt19937 random(7);
    const std::stop_source cancelled;
    if (options.ranks->rank() == 0) cancelled.request_stop();
    std::vector<PendingRun> runs;
    for (int step = 0; step < 4; ++step) {
      const RunOptions given = {.stop = step == 2 ? cancelled.get_token() : std::stop_token()};
      runs.push_back(
          shared->GetFunction().value()->RunAsync(RandomBatch(4, random), given).value());
    }
    for (int step = 0; step < 4; ++step) EXPECT_EQ(runs[step].result.get().ok(), step != 2) << step;
  });
}

INSTANTIATE_TEST_SUITE_P(Replicas, CrewTest,
                         testing::Combine(testing::ValuesIn(kCrews), testing::Bool()),
                         [](const auto& info) {
                           return absl::StrCat(std::get<0>(info.param).name,
                                               std::get<1>(info.param) ? "Sharded" : "");
                         });

TEST(TwoRanks, AreToldHowTheyDisagree) {
  Muster(kCrews[2], false, [](const SessionOptions& options) {
    const int rank = options.ranks->rank();
    EXPECT_THAT(Session::Create(ProgramOf(SharedSteps()[rank]), options).status().message(),
                HasSubstr("the ranks disagree: rank 0 is opening a program with checksum"));
    const auto session = OpenShared(ProgramOf(R"(
      input x: f32[-1,-1], rate: f32[]
      state total: f32[]
      sum = ReduceSum(x) {keepdims=0}
      total = Mul(sum, rate)
      return total)"),
                                    options);
    const auto fault = [&](std::string_view x0, std::string_view x1, float rate) {
      return std::string(StepOf(*session, {TensorOf(rank == 0 ? x0 : x1), Tensor::Scalar(rate)})
                             .status()
                             .message());
    };
    EXPECT_THAT(fault("f32[2,3]", "f32[2,4]", 1),
                testing::ContainsRegex(R"(x: f32\[\?,3\].*rank 1.*x: f32\[\?,4\])"));
    EXPECT_THAT(fault("f32[2,3]", "f32[2,3]", rank), HasSubstr("rate: f32[] with checksum"));
    EXPECT_THAT(fault("f32[2,3]", "i64[2,3]", 1), HasSubstr("rank 1: input \"x\""));
    EXPECT_THAT(fault("f32[0,3]", "f32[0,3]", 1), HasSubstr("needs a sample"));
    const absl::Status astray =
        rank == 0 ? session->SaveState("unused")
                  : StepOf(*session, {TensorOf("f32[1,1]"), Tensor::Scalar(1.0F)}).status();
    EXPECT_THAT(astray.message(),
                HasSubstr("rank 0 is saving its state in session 1, but rank 1 is running"));
    EXPECT_EQ(fault("f32[2,3]", "f32[1,3]", 1), "");
    EXPECT_EQ(session->GetState("total")->ToDoubles()[0], 18);
  });
}

TEST(TwoRanks, DoNotMixUpTwoSessionsOfOneProgram) {
  Muster(kCrews[2], false, [](const SessionOptions& options) {
    const Program program = ProgramOf(SharedSteps()[1]);
    const std::array sessions = {OpenShared(program, options), OpenShared(program, options)};
    std::mt19937 random(8);
    EXPECT_THAT(StepOf(*sessions[options.ranks->rank()], RandomBatch(2, random)).status().message(),
                testing::ContainsRegex("in session 1, but rank 1 .* in session 2"));
  });
}

TEST(TwoRanks, SendATableAsRowsAndAFilterWithoutItsZeros) {
  Muster({"", 0, 2, KernelTier::kPortable}, false, [](const SessionOptions& options) {
    std::mt19937 random(6);
    const auto plan = [&](int step) {
      return OpenShared(ProgramOf(SharedSteps()[step]), options)
          ->GetFunction()
          .value()
          ->Explain(RandomBatch(3, random))
          .value();
    };
    EXPECT_THAT(plan(0), testing::AllOf(HasSubstr("all-gather of 3 i64"),
                                        HasSubstr("all-gather of 36 f32")));
    EXPECT_THAT(plan(5), HasSubstr("all-reduce of 197 f32"));  // 2x2x7x7, and the loss.
  });
}

TEST(ShardedOptimizer, TakesItsShareOfTheMemory) {
  const Program program = ProgramOf(SharedSteps()[5]);
  constexpr size_t kMomentBytes = size_t{2} * 32 * 2200 * 4;
  const size_t others = OpenShared(program, {})->Memory()[0].bytes.in_use - kMomentBytes;
  for (int count : {2, 4, 5}) {
    Muster({"", 0, count, KernelTier::kPortable}, true, [&](const SessionOptions& options) {
      EXPECT_EQ(OpenShared(program, options)->Memory()[0].bytes.in_use - others,
                kMomentBytes / count);
    });
  }
}

TEST(Replicas, RefuseWhatTheyCannotShare) {
  Muster(kCrews[0], true, [](SessionOptions options) {
    const auto fault = [&](std::string_view text, const std::vector<Tensor>& inputs) {
      const auto session = Session::Create(ProgramOf(text), options);
      return std::string(
          (session.ok() ? StepOf(**session, inputs).status() : session.status()).message());
    };
    EXPECT_THAT(
        fault("input x: f32[-1]\nstate n: i64[2]\nat = NonZero(x)\nn = Shape(at)\nreturn n", {}),
        HasSubstr("replicas cannot share a step that has"));
    EXPECT_THAT(fault("input a: f32[-1], b: f32[-1]\nstate s: f32[1]\ns = ReduceSum(a)\nreturn s",
                      {TensorOf("f32[4]"), TensorOf("f32[3]")}),
                HasSubstr("input \"a\" has 4 samples, but \"b\" has 3"));
    EXPECT_THAT(
        fault("input a: i64[1]\nstate s: i64[1]\ns = Add(s, a)\nreturn s", {TensorOf("i64[2]")}),
        HasSubstr("there is no mean of i64"));
    const char* const both =
        "input a: f32[-1,-1]\nstate s: f32[1,1]\nb = Softmax(a) {axis=0}\n"
        "b = Mul(a, b)\ns = ReduceSum(b)\nreturn s";
    EXPECT_THAT(fault(both, {TensorOf("f32[4,3]")}), HasSubstr("Say in sample_axes"));
    EXPECT_THAT(fault("input a: f32[5,-1]\nstate s: f32[1,1]\ns = ReduceSum(a)\nreturn s",
                      {TensorOf("f32[5,3]")}),
                HasSubstr("say in sample_axes"));
    EXPECT_THAT(fault("input a: f32[-1]\nstate s: f32[1]\nb = Concat(a, a) {axis=0}\ns = "
                      "ReduceSum(b)\nreturn b",
                      {TensorOf("f32[4]")}),
                HasSubstr("each sample in several places"));
    options.replicas = {options.device};
    EXPECT_THAT(fault("input x: f32[]\nreturn x", {}), HasSubstr("listed twice"));
    options.replicas = {Place()};
    EXPECT_THAT(fault("input x: f32[]\nreturn x", {}), HasSubstr("must be of one kind"));
  });
}

}  // namespace
}  // namespace plait
