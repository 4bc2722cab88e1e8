#include "executor/executor.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <latch>
#include <optional>
#include <thread>
#include <vector>

#include "device/cpu/test_thread_pool.h"
#include "device/error.h"
#include "executor/check.h"
#include "executor/plan_cache.h"
#include "executor/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/random_costs.h"
#include "tests/random_program.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Calls `hook` before the step's kernel, and fails if it does.
template <typename Hook>
void Intercept(Step& step, Hook hook) {
  step.kernel =
      MakeKernel(step.kernel->traits(), [hook, kernel = step.kernel](const KernelArgs& args) {
        const absl::Status status = hook();
        return status.ok() ? kernel->Run(args) : status;
      });
}

std::optional<std::pair<int, int>> TwoUnorderedKernels(const Plan& plan) {
  const auto before = StepOrder(plan);
  for (int b = static_cast<int>(plan.steps.size()); b-- > 0;) {
    for (int a = b; a-- > 0;) {
      if (plan.steps[a].kernel && plan.steps[b].kernel && !before[a][b]) return {{a, b}};
    }
  }
  return std::nullopt;
}

// Neither of two kernels starts until the other has been called, so a run that ends had both in
// flight at once.
void ExpectStrandsMeet(const std::shared_ptr<ThreadPool>& pool) {
  constexpr int kPrograms = 200;
  int meetings = 0;
  for (int seed = 0; seed < kPrograms; ++seed) {
    const auto [program, runs] = RandomScenario(seed);
    Workbench bench(program, pool->threads(), KernelTier::kTuned);
    bench.runtime().pool = pool;
    std::vector<Tensor> inputs = runs[0].inputs;
    for (Tensor& input : inputs) input = Tensor::Zeros(input.type()).value();  // No index is bad.
    Planned planned = bench.PlanFor(inputs, RandomCosts(seed), runs[0].block);
    const std::optional<std::pair<int, int>> pair = TwoUnorderedKernels(planned.plan);
    if (!pair) continue;

    std::latch both(2);
    for (int step : {pair->first, pair->second}) {
      Intercept(planned.plan.steps[step], [&] {
        both.arrive_and_wait();
        return absl::OkStatus();
      });
    }
    ASSERT_EQ(bench.Load(std::move(planned))->Run(inputs).status(), absl::OkStatus());
    meetings += both.try_wait();
  }
  EXPECT_GT(meetings, kPrograms / 2);
}

TEST(Executor, RunsUnorderedStrandsAtOnce) {
  ExpectStrandsMeet(ShufflingThreadPool(2));
  ExpectStrandsMeet(ShufflingThreadPool(8));
}

TEST(Executor, RunsUnorderedStrandsAtOnceOnOneTbb) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "oneTBB starts no worker on one processor";
  ExpectStrandsMeet(TbbPoolUnlessTsan(2));
}

TEST(Executor, RefusesAnUnsoundPlan) {
  Workbench bench(ProgramOfX({Let("y", "Neg", {"x"})}, {"y"}));
  auto [graph, plan] = bench.PlanFor({Ramp({2})});
  plan.steps[0].kernel = nullptr;
  EXPECT_THAT(Executor::Create(graph, plan, bench.runtime()).status().message(),
              HasSubstr("unsound"));
}

TEST(Executor, ReportsTheSameFailureWhicheverComesFirst) {
  Workbench bench(ProgramOfX({Let("a", "Neg", {"x"}), Let("b", "Abs", {"x"})}, {"a", "b"}), 2);
  for (int late : {0, 1}) {
    Planned planned = bench.PlanFor({Ramp({2})});
    std::latch early_failed(1);
    for (int step : {0, 1}) {
      Intercept(planned.plan.steps[step], [&, step] {
        step == late ? early_failed.wait() : early_failed.count_down();
        return Invalid("broken");
      });
    }
    EXPECT_EQ(bench.Load(std::move(planned))->Run({Ramp({2})}).status().message(),
              "op #0 (Neg): broken");
  }
}

// Entry 0 adds `x` to `total`, and entry 1 only reads it.
class ConcurrentRuns : public testing::Test {
 protected:
  static Program Counter() {
    Program program = ProgramOfX({Let("total", "Add", {"total", "x"})}, {"total"});
    program.state = {{"total", {DType::kFloat32, {}}}};
    program.blocks.push_back({"read", {{"x"}}, {Let("y", "Mul", {"total", "x"})}, {"y"}});
    return program;
  }

  // A run of an entry on another thread, held just before its kernel.
  class HeldRun {
   public:
    HeldRun(ConcurrentRuns& test, int block) {
      Planned planned = test.bench_.PlanFor({test.one_}, DearOps(), block);
      Intercept(planned.plan.steps[0], [this] {
        arrived_.count_down();
        released_.wait();
        return absl::OkStatus();
      });
      result_ = test.Start(std::move(planned));
      arrived_.wait();
    }

    float Finish() {
      released_.count_down();
      return result_.get();
    }

   private:
    std::latch arrived_{1};
    std::latch released_{1};
    std::future<float> result_;
  };

  std::future<float> Start(Planned planned) {
    return std::async(std::launch::async, [this, executor = bench_.Load(std::move(planned))] {
      return *executor->Run({one_}).value()[0].data<float>();
    });
  }
  std::future<float> Start(int block) { return Start(bench_.PlanFor({one_}, DearOps(), block)); }

  // Gives a run that should be blocked the chance to show that it is not.
  static bool IsBlocked(const std::future<float>& run) {
    return run.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
  }

  static constexpr int kWrite = 0;
  static constexpr int kRead = 1;
  const Tensor one_ = Tensor::Scalar(1.0F);
  Workbench bench_{Counter()};
};

TEST_F(ConcurrentRuns, ReadersDoNotWaitForEachOtherNorForAWriterThatHasYetToCommit) {
  HeldRun reader(*this, kRead);
  HeldRun writer(*this, kWrite);
  EXPECT_EQ(Start(kRead).get(), 0);
  EXPECT_EQ(reader.Finish(), 0);
  EXPECT_EQ(writer.Finish(), 1);
  EXPECT_EQ(Start(kRead).get(), 1);
}

TEST_F(ConcurrentRuns, ACommitWaitsForAReader) {
  HeldRun reader(*this, kRead);
  std::future<float> writer = Start(kWrite);
  EXPECT_TRUE(IsBlocked(writer));
  EXPECT_EQ(reader.Finish(), 0);
  EXPECT_EQ(writer.get(), 1);
}

TEST_F(ConcurrentRuns, WritersGoOneAtATime) {
  HeldRun first(*this, kWrite);
  std::future<float> second = Start(kWrite);
  EXPECT_TRUE(IsBlocked(second));
  EXPECT_EQ(first.Finish(), 1);
  EXPECT_EQ(second.get(), 2);
}

class Cache : public testing::Test {
 protected:
  // x reshaped to `shape`, which so gives a shape, and scaled by `scale`, which does not.
  static Program Reshaper() {
    Program program =
        ProgramOfX({Let("y", "Reshape", {"x", "shape"}), Let("y", "Mul", {"y", "scale"})}, {"y"});
    program.blocks[0].inputs.push_back({"shape", DType::kInt64});
    program.blocks[0].inputs.push_back({"scale"});
    return program;
  }

  std::shared_ptr<const Executor> Get(int64_t size, Dims shape = {-1}, float scale = 1) {
    return cache_.Get({Ramp({size}), Tensor::Vector(shape), Tensor::Scalar(scale)}).value();
  }

  Workbench bench_{Reshaper()};
  CostModel costs_;
  PlanCache cache_{bench_.GraphOf(), {/*capacity=*/2, bench_.options(), costs_, bench_.runtime()}};
};

TEST_F(Cache, KeysOnTypesAndOnTheElementsThatGiveShapes) {
  const auto plan = Get(6, {2, 3}, 1);
  EXPECT_EQ(Get(6, {2, 3}, 5), plan);
  const auto other = Get(6, {3, 2}, 1);
  EXPECT_THAT(other->graph().shape(other->graph().outputs[0]), ElementsAre(3, 2));
  EXPECT_NE(Get(6), Get(7));
}

TEST_F(Cache, KeepsItsOwnCopyOfAShape) {
  const std::vector<Tensor> inputs = {Ramp({6}), Tensor::Vector<int64_t>({2, 3}), Ramp({})};
  const auto plan = cache_.Get(inputs).value();
  std::ranges::reverse(inputs[1].span<int64_t>());
  EXPECT_NE(cache_.Get(inputs).value(), plan);
}

TEST_F(Cache, DropsThePlanThatWasUsedLongestAgo) {
  const std::weak_ptr<const Executor> first = Get(1);
  const std::weak_ptr<const Executor> second = Get(2);
  Get(1);
  Get(3);
  EXPECT_FALSE(first.expired());
  EXPECT_TRUE(second.expired());
}

TEST_F(Cache, KeepsMoreSmallPlansByDefault) {
  PlanCache roomy(bench_.GraphOf(), {/*capacity=*/0, bench_.options(), costs_, bench_.runtime()});
  std::vector<std::weak_ptr<const Executor>> plans;
  for (int64_t size = 1; size <= 300; ++size) {
    plans.emplace_back(roomy.Get({Ramp({size}), Tensor::Vector<int64_t>({-1}), Ramp({})}).value());
  }
  EXPECT_EQ(std::ranges::count(plans, false, &std::weak_ptr<const Executor>::expired), 256);
}

TEST_F(Cache, LosesNothingToInputsThatItRefuses) {
  const auto first = Get(1);
  const auto second = Get(2);
  EXPECT_FALSE(cache_.Get({Ramp({5}), Tensor::Vector<int64_t>({2, 3}), Ramp({})}).ok());
  EXPECT_EQ(Get(1), first);
  EXPECT_EQ(Get(2), second);
}

TEST_F(Cache, CompilesOnceForThreadsThatMissTogether) {
  std::vector<std::future<std::shared_ptr<const Executor>>> plans(8);
  for (auto& plan : plans) plan = std::async(std::launch::async, [&] { return Get(4); });
  for (auto& plan : plans) EXPECT_EQ(plan.get(), Get(4));
}

TEST(CheckKernels, FindsTheKernelThatIsWrongAndNotThoseAfterIt) {
  Workbench bench(ProgramOfX(std::vector(3, Let("x", "Neg", {"x"})), {"x"}));
  Planned planned = bench.PlanFor({Ramp({2})});
  Step& step = planned.plan.steps[1];
  step.kernel = MakeKernel(step.kernel->traits(), [](const KernelArgs& args) {
    std::fill_n(args.output<float>(), 2, 0.5F);
  });
  const std::vector<KernelError> errors =
      CheckKernels(*bench.Load(std::move(planned)), {Ramp({2})}).value();
  ASSERT_EQ(errors.size(), 3);
  EXPECT_EQ(errors[0].error, 0);
  EXPECT_DOUBLE_EQ(errors[1].error, std::sqrt(0.5));
  EXPECT_EQ(errors[2].error, 0);
}

TEST(RelativeError, IsInfiniteWhereNoRoundingExplainsTheDifference) {
  const auto floats = [](float a, float b) { return Tensor::Vector<float>({a, b}); };
  EXPECT_EQ(RelativeError(floats(NAN, 5), floats(-NAN, 4)), 0.25);
  EXPECT_EQ(RelativeError(floats(NAN, 4), floats(3, 4)), INFINITY);
  EXPECT_EQ(RelativeError(floats(INFINITY, 4), floats(-INFINITY, 4)), INFINITY);
  EXPECT_EQ(RelativeError(Tensor::Scalar(1000000), Tensor::Scalar(1000001)), INFINITY);
  EXPECT_EQ(RelativeError(Ramp({2, 1}), Ramp({2})), INFINITY);
}

}  // namespace
}  // namespace plait
