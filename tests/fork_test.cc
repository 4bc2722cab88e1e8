// The child of a fork uses, makes and destroys sessions, whatever its parent was doing.

#include "device/fork.h"

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "api/trainee_testing.h"
#include "device/comm/threads_testing.h"
#include "device/cpu/cpu_quota.h"
#include "tests/load.h"

namespace plait {
namespace {

const auto kForkedTooLate = FailsWith(absl::StatusCode::kFailedPrecondition, "was forked");

// The child reports its own failures, is killed if it hangs, and runs all that `exit` does.
void InAChild(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

std::unique_ptr<Load> NewLoad() {
  return std::make_unique<Load>(SessionOptions{.threads = 2}, 100'000, testing::TempDir());
}

void ExpectWorks(Load& load, int64_t runs = 300) {
  EXPECT_EQ(load.Apply(/*threads=*/2, runs, getpid()), absl::OkStatus());
}

TEST(Fork, AtRestLeavesTheSessionToBothAndToLaterChildren) {
  std::unique_ptr<Load> load = NewLoad();
  ExpectWorks(*load);
  InAChild([&] { load = nullptr; });
  InAChild([] {});
  InAChild([&] {
    ExpectWorks(*load);
    InAChild([&] { ExpectWorks(*load); });
    EXPECT_EQ(load->Audit(), absl::OkStatus());
    load = nullptr;
    ExpectWorks(*NewLoad());
  });
  ExpectWorks(*load);
  EXPECT_EQ(load->Audit(), absl::OkStatus());
}

TEST(Fork, LeavesTheChildAllOfItsThreads) {
  const std::shared_ptr<ThreadPool> pool = SharedThreadPool(2);
  const auto meet = [&] {
    std::latch together(std::min(AvailableCpus(), 2));
    pool->ParallelFor(std::min(AvailableCpus(), 2), [&](int) { together.arrive_and_wait(); });
  };
  meet();
  InAChild([&] {
    meet();
    InAChild(meet);
  });
}

TEST(Fork, WaitsForTheCallsOfOtherThreads) {
  std::unique_ptr<Load> load = NewLoad();
  const std::stop_source stop;
  auto loaded =
      std::async(std::launch::async, [&] { return load->Apply(4, 1 << 30, 0, stop.get_token()); });
  std::jthread making_sessions([](const std::stop_token& enough) {
    while (!enough.stop_requested()) Training({.pool = SharedThreadPool(3)}).Step();
  });
  for (int round = 0; round < 20 && !HasFailure(); ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const auto start = std::chrono::steady_clock::now();
    InAChild([&] {
      // A machine that is very busy may outlast the fork's patience.
      const bool waited_in_vain = std::chrono::steady_clock::now() - start >= kForkPatience;
      if (!waited_in_vain) ExpectWorks(*load, 100);
      load = nullptr;
      ExpectWorks(*NewLoad(), 50);
    });
  }
  stop.request_stop();
  EXPECT_EQ(loaded.get(), absl::OkStatus());
  EXPECT_EQ(load->Audit(), absl::OkStatus());
}

TEST(Fork, DuringACallThatDoesNotEndStrandsThatSessionAlone) {
  Training t({.pool = SharedThreadPool(2)});
  const Training idle({.pool = SharedThreadPool(2)});
  Barrier barrier;
  t.hook = std::ref(barrier);
  const PendingRun held = t.train->RunAsync(Batch()).value();
  barrier.AwaitRun();
  InAChild([&] {
    EXPECT_THAT(t.predict->Run({Batch()[0]}), kForkedTooLate);
    EXPECT_THAT(t.train->RunAsync(Batch()), kForkedTooLate);
    EXPECT_THAT(t.train->Warm(Batch()), kForkedTooLate);
    EXPECT_THAT(t.session->GetFunction("train"), kForkedTooLate);
    EXPECT_THAT(t.session->Snapshot(), kForkedTooLate);
    InAChild([&] { EXPECT_THAT(t.session->SetState("w", Slope({8, 4})), kForkedTooLate); });
    t.session->ReleaseMemory();
    EXPECT_EQ(t.session->Memory().size(), 1);
    t.session = nullptr;
    ExpectOnlyStepsTaken(idle, 0);
  });
  barrier.Open();
  EXPECT_TRUE(held.result.get().ok());
  ExpectOnlyStepsTaken(t, 1);
}

TEST(Fork, LeavesQueuedRunsToTheParent) {
  Training t;
  Barrier in_callback;
  const auto done = [&](const RunResult&) { in_callback().IgnoreError(); };
  ASSERT_TRUE(t.train->RunAsync(Batch(), {}, done).ok());
  in_callback.AwaitRun();
  const PendingRun queued = t.train->RunAsync(Batch()).value();
  InAChild([&] {
    EXPECT_TRUE(t.train->RunAsync(Batch()).value().result.get().ok());
    ExpectOnlyStepsTaken(t, 2);
    t.session = nullptr;
  });
  in_callback.Open();
  EXPECT_TRUE(queued.result.get().ok());
  ExpectOnlyStepsTaken(t, 2);
}

TEST(Fork, MayComeFromACallback) {
  Training t;
  pid_t child = -1;
  // The child's only thread ends once it has returned, and with it the child.
  const auto done = [&](const RunResult&) {
    std::fflush(nullptr);
    child = fork();
    if (child != 0) return;
    alarm(60);
    if (t.Steps() != 1) _exit(1);
  };
  ASSERT_TRUE(t.train->RunAsync(Batch(), {}, done).value().result.get().ok());
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Fork, KeepsADeviceFromTheChildOnlyIfTheParentHasUsedIt) {
  const SessionOptions options = {.device = {DeviceKind::kOpenCl}};
  // That is a child too, so that this process never does.
  InAChild([&] {
    Training t(options);
    const std::vector<Tensor> results = t.train->Run(Batch()).value();
    InAChild([&] {
      EXPECT_THAT(t.train->Run(Batch()),
                  FailsWith(absl::StatusCode::kFailedPrecondition,
                            "device opencl:0 was in use before this process was forked"));
      EXPECT_THAT(t.session->Snapshot(), kForkedTooLate);
      t.session = nullptr;
      Program program = Trainee();
      for (Block& block : program.blocks) block.ops.pop_back();
      EXPECT_THAT(Session::Create(program, options), kForkedTooLate);
      EXPECT_EQ(results[1].ToInts()[0], 1);
      ExpectOnlyStepsTaken(Training(), 0);
    });
    t.Step();
    EXPECT_EQ(t.Steps(), 2);
  });
}

TEST(Fork, MakesNoRank) {
  OnRanks(2, [](const std::shared_ptr<Ranks>& ranks) {
    Program program = Trainee();
    for (Block& block : program.blocks) block.ops.pop_back();
    std::unique_ptr<Session> session = Session::Create(program, {.ranks = ranks}).value();
    Function& train = *session->GetFunction("train").value();
    ASSERT_TRUE(train.Run(Batch()).ok());
    if (ranks->rank() == 0) {
      const auto turn = ranks->TakeTurn();
      InAChild([&] {
        EXPECT_THAT(train.Run(Batch()), kForkedTooLate);
        EXPECT_THAT(train.Forgo(absl::InternalError("no input")), kForkedTooLate);
        EXPECT_THAT(ranks->Agree("meeting"), kForkedTooLate);
        EXPECT_THAT(Session::Create(program, {.ranks = ranks}), kForkedTooLate);
        session = nullptr;
      });
    }
    EXPECT_TRUE(train.Run(Batch()).ok());
    EXPECT_TRUE(session->ReplicasAgree().value());
  });
}

}  // namespace
}  // namespace plait
