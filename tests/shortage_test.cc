// Each allocation of a call fails in turn: those of the session's allocator, of the host's, and of
// `operator new`. The session must then go on exactly as a twin does that was never short.

#include "tests/shortage.h"

#include <filesystem>
#include <thread>

#include "api/trainee_testing.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "device/pooled_allocator.h"
#include "executor/cost_model.h"
#include "formats/checkpoint.h"
#include "tests/enclose.h"
#include "tests/random_program.h"

namespace plait {
namespace {

struct ScarceAllocator final : Allocator {
  void* Allocate(size_t bytes, size_t alignment) override {
    return AllocateUnlessShort(bytes, alignment);
  }
  void Deallocate(void* handle, size_t /*bytes*/) override { FreeAllocated(handle); }
};

// A session, with what its calls take, since the test itself must not allocate during a shortage.
struct Subject {
  std::unique_ptr<Session> session;
  Function* function;
  std::vector<Tensor> inputs;
};

// What each kind of call has given.
RunResult Given(const RunResult& result) { return result; }
RunResult Given(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return std::vector<Tensor>();
}
RunResult Given(const absl::StatusOr<PendingRun>& run) {
  return run.ok() ? run->result.get() : run.status();
}
RunResult Given(const absl::StatusOr<std::vector<NamedTensor>>& named) {
  RETURN_IF_ERROR(named.status());
  std::vector<Tensor> tensors;
  for (const NamedTensor& each : *named) tensors.push_back(each.value);
  return tensors;
}

bool AreSame(const RunResult& a, const RunResult& b) {
  return a.status() == b.status() && (!a.ok() || std::ranges::equal(*a, *b, Identical));
}

RunResult RunOf(Subject& subject) { return subject.function->Run(subject.inputs); }

absl::StatusOr<PendingRun> AsyncRunOf(Subject& subject) {
  absl::StatusOr<PendingRun> run =
      subject.function->RunAsync(std::move(subject.inputs), {}, [](const RunResult&) {});
  if (run.ok()) run->result.wait();
  return run;
}

// The trainee, with no custom op.
Program PlainTrainee() {
  Program program = Trainee();
  for (Block& block : program.blocks) block.ops.pop_back();
  return program;
}

class Shortages : public testing::Test {
 protected:
  enum class Start : uint8_t { kWarm, kWithNoPlan, kNewSession };

  static void SetUpTestSuite() {
    HostContext().SetAllocator(MemoryKind::kDevice, std::make_shared<ScarceAllocator>());
  }

  Subject Open() const {
    Subject subject = {Session::Create(program_, options_).value()};
    subject.function = subject.session->GetFunction(entry_).value();
    return subject;
  }

  // Returns how many allocations `call` makes.
  template <typename Call>
  int64_t Sweep(Start start, Call call, int stride = 1) {
    // What a process makes once and keeps is no leak.
    Try(start, call, /*stride=*/1 << 30);
    const int64_t blocks = LiveBlocks();
    const int64_t allocations = Try(start, call, stride);
    EXPECT_LE(LiveBlocks(), blocks) << "some blocks have leaked";
    RecordProperty("allocations", allocations);
    return allocations;
  }

  Program program_ = PlainTrainee();
  std::string entry_ = "train";
  std::vector<Tensor> inputs_ = Batch();
  SessionOptions options_ = {.threads = 1,
                             .host_allocator = std::make_shared<ScarceAllocator>(),
                             .log = [](LogLevel, std::string_view) {},
                             .log_level = LogLevel::kDebug};

 private:
  template <typename Call>
  int64_t Try(Start start, Call call, int stride) {
    Subject tried = Open(), twin = Open();
    const auto plainly = [&](Subject& subject, auto what) {
      subject.inputs = inputs_;
      return Given(what(subject));
    };
    const auto expect_same = [&](auto what, const char* when) {
      const RunResult got = plainly(tried, what);
      EXPECT_TRUE(AreSame(got, plainly(twin, what))) << when << ": " << got.status();
    };
    const auto snapshot = [](Subject& subject) { return subject.session->Snapshot(); };
    for (int i = 0; i < 2; ++i) expect_same(call, "with no shortage");

    const auto trial = [&](Shortage& shortage) {
      if (start == Start::kWithNoPlan) tried.session->ReleaseMemory(/*plans=*/true);
      if (start == Start::kNewSession) tried = Open(), twin = Open();
      tried.inputs = inputs_;
      const RunResult result = Given(shortage.During([&] { return call(tried); }));
      if (!shortage.struck() || !absl::IsResourceExhausted(result.status())) {
        EXPECT_TRUE(AreSame(result, plainly(twin, call))) << result.status();
      }
      EXPECT_EQ(tried.session->state_version(), twin.session->state_version());
      expect_same(snapshot, "the state");
      expect_same(RunOf, "the next run");
    };
    const int64_t allocations = ForEachShortage(trial, stride);

    for (Subject* subject : {&tried, &twin}) {
      Shortage(0, /*lasting=*/true).During([&] { subject->session->ReleaseMemory(true); });
    }
    // An asynchronous run lets go of its results a moment after it has ended.
    const auto bytes = [](const Subject& of) { return of.session->Memory()[0].bytes.in_use; };
    for (int i = 0; i < 10'000 && bytes(tried) != bytes(twin); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_EQ(bytes(tried), bytes(twin));
    Shortage(0, /*lasting=*/true).During([&] { tried.session = nullptr; });
    return allocations;
  }
};

TEST_F(Shortages, InASteadyRun) {
  entry_ = "predict";
  inputs_ = {Slope({8, 3}).Transpose({1, 0})};
  EXPECT_GE(Sweep(Start::kWarm, RunOf), 5);
}

TEST_F(Shortages, InASteadyStep) { EXPECT_GE(Sweep(Start::kWarm, RunOf), 5); }

TEST_F(Shortages, InAFirstRunThatPacksWeights) {
  program_.constants.push_back({"big", Slope({4, 8192})});
  program_.constants.push_back({"other", Slope({4, 8192}, 1)});
  std::vector<Op>& ops = program_.blocks[1].ops;
  ops.push_back({"MatMul", "", {"guess", "big"}, {"left"}});
  ops.push_back({"MatMul", "", {"guess", "other"}, {"right"}});
  ops.push_back({"Max", "", {"left", "right"}, {"guess"}});
  entry_ = "predict";
  inputs_ = {Slope({1, 8})};
  options_.threads = 2;
  EXPECT_GT(Sweep(Start::kWithNoPlan, RunOf), 200);
}

TEST_F(Shortages, InAFirstStep) { EXPECT_GT(Sweep(Start::kWithNoPlan, RunOf), 500); }

TEST_F(Shortages, InARunThatFailsAnyway) {
  inputs_[1] = Slope({3, 4}, NAN);
  EXPECT_GT(Sweep(Start::kWarm, RunOf), 5);
}

TEST_F(Shortages, InADynamicStep) {
  const std::vector<Op> ops = {{"NonZero", "", {"y"}, {"where"}},
                               {"SequenceConstruct", "", {"x", "x"}, {"both"}},
                               {"SequenceAt", "", {"both", "one"}, {"x"}},
                               {"Loop", "", {"turns", "", "x"}, {"x"}, {{"body", 2}}}};
  Block& train = program_.blocks[0];
  train.ops.insert(train.ops.begin(), ops.begin(), ops.end());
  train.outputs.emplace_back("where");
  program_.constants.push_back({"turns", Tensor::Scalar<int64_t>(3)});
  program_.blocks.push_back(
      {"", {{"turn"}, {"go"}, {"x"}}, {{"Tanh", "", {"x"}, {"x"}}}, {"go", "x"}});
  EXPECT_GT(Sweep(Start::kWarm, RunOf), 30);
  EXPECT_GT(Sweep(Start::kWithNoPlan, RunOf, /*stride=*/3), 500);
}

TEST_F(Shortages, InAnAsynchronousRun) {
  EXPECT_GT(Sweep(Start::kWarm, AsyncRunOf), 10);
  // Its threads have yet to start.
  EXPECT_GT(Sweep(Start::kNewSession, AsyncRunOf, /*stride=*/41), 500);
  const auto start_only = [](Subject& subject) {
    const RunOptions late = {.deadline = {}};
    absl::StatusOr<PendingRun> run = subject.function->RunAsync({}, late);
    if (run.ok()) run->result.wait();
    return run;
  };
  EXPECT_GT(Sweep(Start::kNewSession, start_only), 10);
}

TEST_F(Shortages, InSettingAndReadingState) {
  const std::vector<NamedTensor> values = {{"w", Slope({4, 8}).Transpose({1, 0})},
                                           {"steps", Tensor::Scalar<int64_t>(7)}};
  EXPECT_GT(Sweep(Start::kWarm, [&](Subject& s) { return s.session->SetState(values); }), 10);
  EXPECT_GT(Sweep(Start::kWarm, [](Subject& s) { return s.session->Snapshot(); }), 10);
}

TEST_F(Shortages, InLoadingState) {
  const std::string path = testing::TempDir() + "short.safetensors";
  ASSERT_TRUE(Open().session->SaveState(path, {{"note", std::string(40, 'n')}}).ok());
  EXPECT_GT(Sweep(Start::kWarm, [&](Subject& s) { return s.session->LoadState(path).status(); }),
            50);
}

TEST_F(Shortages, InSavingStateLeaveTheOldFileAndNoOther) {
  const std::filesystem::path folder = testing::TempDir() + "short";
  std::filesystem::create_directory(folder);
  const std::string path = folder / "state.safetensors";
  const Subject subject = Open();
  Metadata saved = {{"trial", "0"}};
  ASSERT_TRUE(subject.session->SaveState(path, saved).ok());
  const auto trial = [&](Shortage& shortage) {
    const Metadata next = {{"trial", std::to_string(std::stoi(saved["trial"]) + 1)}};
    const absl::Status status =
        shortage.During([&] { return subject.session->SaveState(path, next); });
    if (status.ok()) saved = next;
    EXPECT_TRUE(status.ok() || (shortage.struck() && absl::IsResourceExhausted(status))) << status;
    EXPECT_EQ(LoadCheckpoint(path).value().metadata, saved);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  };
  const int64_t blocks = LiveBlocks();
  EXPECT_GT(ForEachShortage(trial), 50);
  EXPECT_EQ(LiveBlocks(), blocks);
}

TEST_F(Shortages, InMakingASession) {
  Open();
  const auto trial = [&](Shortage& shortage) {
    Program program = program_;
    const absl::Status status =
        shortage.During([&] { return Session::Create(std::move(program), options_).status(); });
    EXPECT_TRUE(status.ok() || (shortage.struck() && absl::IsResourceExhausted(status))) << status;
  };
  options_.pool = SharedThreadPool(1);
  const int64_t blocks = LiveBlocks();
  EXPECT_GT(ForEachShortage(trial), 200);
  EXPECT_EQ(LiveBlocks(), blocks);
}

TEST_F(Shortages, InFirstRunsOfRandomPrograms) {
  // Any branches are then worth running side by side.
  struct DearOps final : CostModel {
    double OpNanos(const OpContext& /*op*/) const override { return 1e6; }
  };
  options_.cost_model = std::make_shared<DearOps>();
  options_.pool = ShufflingThreadPool(3);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Scenario scenario = RandomScenario(seed);
    if (seed % 3 == 1) AddDetours(scenario.program, seed);
    if (seed % 3 == 2) Enclose(scenario.program, seed);
    program_ = scenario.program;
    entry_ = program_.blocks[scenario.runs[0].block].name;
    inputs_ = scenario.runs[0].inputs;
    EXPECT_GT(Sweep(Start::kWithNoPlan, RunOf, /*stride=*/53), 0);
  }
}

TEST_F(Shortages, InAConvolutionByOneDnn) {
  program_.constants.push_back({"filters", Slope({32, 16, 5, 5})});
  program_.blocks[1] = {"predict", {{"x"}}, {{"Conv", "", {"x", "filters"}, {"y"}}}, {"y"}};
  entry_ = "predict";
  inputs_ = {Slope({1, 16, 28, 28})};
  ASSERT_THAT(Open().function->Explain(inputs_).value(), testing::HasSubstr("onednn"));
  EXPECT_GT(Sweep(Start::kWarm, RunOf), 3);
  EXPECT_GT(Sweep(Start::kWithNoPlan, RunOf, /*stride=*/7), 100);
}

TEST(ShortageWhileWaiting, LeavesNoLeaseOrTurnTaken) {
  Training t({.pool = ShufflingThreadPool(2)});
  const std::vector<Tensor> batch = Batch();
  Barrier barrier;
  t.hook = std::ref(barrier);
  std::jthread other([&] { t.Step(); });
  barrier.AwaitRun();
  ForEachShortage([&](Shortage& shortage) {
    const RunOptions soon = {.deadline =
                                 std::chrono::steady_clock::now() + std::chrono::milliseconds(10)};
    EXPECT_FALSE(shortage.During([&] { return t.train->Run(batch, soon); }).ok());
  });
  barrier.Open();
  other.join();
  ExpectOnlyStepsTaken(t, 1);
}

TEST(ShortageInAPool, LosesNoBlock) {
  const auto source = std::make_shared<ScarceAllocator>();
  const auto trial = [&](Shortage& shortage) {
    const int64_t blocks = LiveBlocks();
    shortage.During([&] {
      PooledAllocator pool(source, /*cap=*/300);
      for (const size_t bytes : {100, 100, 200, 90, 300}) {
        void* handle = nullptr;
        try {
          handle = pool.Allocate(bytes, 64);
        } catch (const std::bad_alloc&) {
          continue;
        }
        if (handle != nullptr) pool.Deallocate(handle, bytes);
      }
    });
    EXPECT_EQ(LiveBlocks(), blocks);
  };
  EXPECT_GT(ForEachShortage(trial), 10);
}

}  // namespace
}  // namespace plait
