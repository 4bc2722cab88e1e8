// Runs that are cancelled, late or asynchronous, and sessions that end under them.

#include <chrono>
#include <cmath>
#include <ctime>
#include <future>
#include <stdexcept>
#include <thread>

#include "api/trainee_testing.h"
#include "executor/state.h"

namespace plait {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::chrono::steady_clock::time_point Soon() {
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
}

TEST(Interrupts, LeaveAllStateAsItWas) {
  Training t;
  t.Step();
  const std::stop_source stop;
  t.hook = [&] {
    stop.request_stop();
    return absl::OkStatus();
  };
  EXPECT_THAT(t.train->Run(Batch(), {.stop = stop.get_token()}),
              FailsWith(StatusCode::kCancelled, "m.pb: the run was cancelled"));
  EXPECT_THAT(t.predict->Run({Batch()[0]}, {.stop = stop.get_token()}),
              FailsWith(StatusCode::kCancelled, ""));

  const auto deadline = Soon();
  t.hook = [&] {
    std::this_thread::sleep_until(deadline);
    return absl::OkStatus();
  };
  EXPECT_THAT(t.train->Run(Batch(), {.deadline = deadline}),
              FailsWith(StatusCode::kDeadlineExceeded, "deadline"));
  ExpectOnlyStepsTaken(t, 1);
}

TEST(Interrupts, AreNoticedAfterEveryKernelTheLastIncluded) {
  Program program = Trainee();
  const Op hook = {"test.Hook", "", {"steps"}, {}};
  program.blocks[0].ops = {program.blocks[0].ops[0], hook, hook, hook};
  program.blocks[0].outputs = {};
  Training t({}, program);
  for (int last = 1; last <= 3; ++last) {
    const std::stop_source stop;
    int calls = 0;
    t.hook = [&] {
      if (++calls == last) stop.request_stop();
      return absl::OkStatus();
    };
    EXPECT_THAT(t.train->Run(Batch(), {.stop = stop.get_token()}),
                FailsWith(StatusCode::kCancelled, ""));
    EXPECT_EQ(calls, last);
  }
  EXPECT_EQ(t.Steps(), 0);
}

TEST(Interrupts, EndTheWaitForAnotherStepOrForAReader) {
  for (const bool behind_a_step : {true, false}) {
    Training t({.pool = ShufflingThreadPool(2)});
    Barrier barrier;
    t.hook = std::ref(barrier);
    std::jthread other([&] { behind_a_step ? t.Step() : t.Predict()[0]; });
    barrier.AwaitRun();
    EXPECT_THAT(t.train->Run(Batch(), {.deadline = Soon()}),
                FailsWith(StatusCode::kDeadlineExceeded, ""));
    t.Predict();
    barrier.Open();
    other.join();
    ExpectOnlyStepsTaken(t, behind_a_step ? 1 : 0);
  }
}

TEST(FailedSteps, ChangeNothingAndAreLogged) {
  std::vector<std::pair<LogLevel, std::string>> log;
  Training t(
      {.log = [&](LogLevel level, std::string_view text) { log.emplace_back(level, text); }});
  t.Step();
  t.Step();
  EXPECT_THAT(t.train->Run({Slope({3, 8}), Slope({3, 4}, NAN)}),
              FailsWith(StatusCode::kInvalidArgument, "is not finite"));
  EXPECT_FALSE(t.train->Run(Batch(), {.deadline = {}}).ok());
  EXPECT_THAT(
      log,
      ElementsAre(Pair(LogLevel::kInfo,
                       HasSubstr("m.pb: planned entry \"train\" for (f32[3,8], f32[3,4]) in ")),
                  Pair(LogLevel::kError, HasSubstr("a step of entry \"train\" failed: "))));
  ExpectOnlyStepsTaken(t, 2);
}

TEST(AsyncRuns, StepInOrderAndLetGoOfTheirInputs) {
  constexpr int kSteps = 50;
  const Training t;
  std::vector<int64_t> seen;
  PendingRun last;
  for (int i = 0; i < kSteps; ++i) {
    std::vector<Tensor> batch = Batch();
    const std::weak_ptr<const void> input = batch[0].buffer().owner;
    const auto done = [&seen, input, i](const RunResult& result) {
      EXPECT_TRUE(input.expired());
      seen.push_back(result.value()[1].ToInts()[0] - i);
    };
    last = t.train->RunAsync(std::move(batch), {}, done).value();
  }
  EXPECT_THAT(last.result.get().value()[1].ToInts(), ElementsAre(kSteps));
  EXPECT_EQ(seen, std::vector<int64_t>(kSteps, 1));
  ExpectOnlyStepsTaken(t, kSteps);
}

TEST(AsyncRuns, ReportBadInputsThroughTheResult) {
  const Training t;
  EXPECT_THAT(t.train->RunAsync({}).value().result.get(),
              FailsWith(StatusCode::kInvalidArgument, "m.pb: expected 2 inputs, but got 0"));
}

TEST(AsyncRuns, ThatOnlyReadGoSideBySide) {
  Training t({.max_async_readers = 3, .pool = ShufflingThreadPool(2)});
  std::latch together(3);
  t.hook = [&] {
    together.arrive_and_wait();
    return absl::OkStatus();
  };
  std::vector<PendingRun> runs(3);
  for (PendingRun& run : runs) run = t.predict->RunAsync({Batch()[0]}).value();
  for (const PendingRun& run : runs) EXPECT_TRUE(run.result.get().ok());
}

TEST(AsyncRuns, EndWithoutWaitingForTheirTurnOnceCancelledOrLate) {
  Training t({.pool = ShufflingThreadPool(2)});
  Barrier barrier;
  t.hook = std::ref(barrier);
  const PendingRun running = t.train->RunAsync(Batch()).value();
  barrier.AwaitRun();
  const std::stop_source stop;
  const PendingRun by_handle = t.train->RunAsync(Batch()).value();
  const PendingRun by_token = t.train->RunAsync(Batch(), {.stop = stop.get_token()}).value();
  const PendingRun late = t.train->RunAsync(Batch(), {.deadline = Soon()}).value();
  const PendingRun patient = t.train->RunAsync(Batch()).value();
  EXPECT_THAT(late.result.get(), FailsWith(StatusCode::kDeadlineExceeded, ""));
  by_handle.stop.request_stop();
  EXPECT_THAT(by_handle.result.get(), FailsWith(StatusCode::kCancelled, ""));
  stop.request_stop();
  EXPECT_THAT(by_token.result.get(), FailsWith(StatusCode::kCancelled, ""));
  EXPECT_THAT(t.train->RunAsync(Batch(), {.stop = stop.get_token()}).value().result.get(),
              FailsWith(StatusCode::kCancelled, ""));
  EXPECT_TRUE(t.predict->RunAsync({Batch()[0]}).value().result.get().ok());

  running.stop.request_stop();
  barrier.Open();
  EXPECT_THAT(running.result.get(), FailsWith(StatusCode::kCancelled, ""));
  EXPECT_TRUE(patient.result.get().ok());
  ExpectOnlyStepsTaken(t, 1);
}

// A thread that spun would use all of the time.
TEST(AsyncRuns, LeaveThreadsThatSleep) {
  const Training t;
  const auto distant = std::chrono::steady_clock::time_point::max() - std::chrono::hours(1);
  ASSERT_TRUE(t.train->RunAsync(Batch(), {.deadline = distant}).value().result.get().ok());
  ASSERT_TRUE(t.predict->RunAsync({Batch()[0]}).value().result.get().ok());
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

TEST(Destruction, CancelsAsynchronousRunsAndWaitsForTheirCallbacks) {
  Training t;
  Barrier barrier;
  t.hook = std::ref(barrier);
  std::atomic<int> cancelled = 0;
  const auto done = [&](const RunResult& result) {
    cancelled += absl::IsCancelled(result.status());
    EXPECT_THAT(t.train->RunAsync(Batch()), FailsWith(StatusCode::kCancelled, "being destroyed"));
  };
  const PendingRun running = t.train->RunAsync(Batch(), {}, done).value();
  barrier.AwaitRun();
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(t.train->RunAsync(Batch(), {}, done).ok());
  const std::stop_callback open(running.stop.get_token(), [&] { barrier.Open(); });
  t.session = nullptr;
  EXPECT_EQ(cancelled, 6);
  EXPECT_THAT(running.result.get(), FailsWith(StatusCode::kCancelled, ""));
}

TEST(Destruction, WaitsForACallOnAnotherThread) {
  Training t;
  Barrier barrier;
  t.hook = std::ref(barrier);
  auto call = std::async(std::launch::async, [&] { return t.train->Run(Batch()); });
  barrier.AwaitRun();
  const PendingRun behind = t.train->RunAsync(Batch()).value();
  const std::jthread opener([&] {
    behind.result.wait();
    barrier.Open();
  });
  t.session = nullptr;
  EXPECT_THAT(call.get().value()[1].ToInts(), ElementsAre(1));
}

TEST(Exceptions, FailTheRunWhoeverThrowsThem) {
  LogLevel last_to_throw = LogLevel::kInfo;
  const Training t({.log = [&](LogLevel level, std::string_view) {
    if (level <= last_to_throw) throw std::runtime_error("no luck");
  }});
  // Each new size of batch logs a plan.
  const auto fails = FailsWith(StatusCode::kUnknown, "no luck");
  EXPECT_THAT(t.train->Run(Batch(3)), fails);
  EXPECT_THAT(t.train->Warm(Batch(4)), fails);
  EXPECT_THAT(t.train->RunAsync(Batch(5)).value().result.get(), fails);
  last_to_throw = LogLevel::kError;
  EXPECT_THAT(t.train->RunAsync(Batch(6)).value().result.get(), fails);
  ExpectOnlyStepsTaken(t, 0);
}

TEST(Exceptions, InACommitLeaveNoHalfStepToBeSeen) {
  State state;
  const auto write = []() -> absl::Status { throw std::runtime_error("no worker"); };
  EXPECT_THROW(state.Commit({}, {}, write).IgnoreError(), std::runtime_error);
  EXPECT_THAT(state.LeaseToRead().status(), FailsWith(StatusCode::kInternal, "the state is lost"));
  EXPECT_EQ(state.version(), 0);
  EXPECT_EQ(state.Write({}, {}), absl::OkStatus());
  EXPECT_EQ(state.LeaseToRead().status(), absl::OkStatus());
}

TEST(Destruction, MayComeFromACallback) {
  for (int round = 0; round < 50; ++round) {
    Training t;
    std::latch queued(1);
    const auto destroy = [&](const RunResult&) {
      queued.wait();
      t.session = nullptr;
    };
    std::vector<PendingRun> runs = {round % 2 == 0
                                        ? t.train->RunAsync(Batch(), {}, destroy).value()
                                        : t.predict->RunAsync({Batch()[0]}, {}, destroy).value()};
    for (int i = 0; i < 4; ++i) {
      runs.push_back(t.train->RunAsync(Batch()).value());
      runs.push_back(t.predict->RunAsync({Batch()[0]}).value());
    }
    queued.count_down();
    ASSERT_TRUE(runs[0].result.get().ok());
    for (const PendingRun& run : runs) {
      ASSERT_EQ(run.result.wait_for(std::chrono::seconds(0)), std::future_status::ready);
      EXPECT_TRUE(run.result.get().ok() || absl::IsCancelled(run.result.get().status()));
    }
  }
}

}  // namespace
}  // namespace plait
