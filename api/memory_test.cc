// The session's memory, and the caller's.

#include <array>

#include "api/trainee_testing.h"
#include "device/counting_allocator.h"
#include "tensor/transfer.h"
#include "tests/adversarial_device.h"

namespace plait {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;

size_t HostBytes(const Training& t) { return t.session->Memory()[0].bytes.in_use; }

TEST(Warm, LeavesARunNothingToAllocateButItsResults) {
  const auto allocator = std::make_shared<CountingAllocator>();
  int messages = 0;
  Training t({.host_allocator = allocator, .log = [&](LogLevel, std::string_view) { ++messages; }});
  t.hook = [] { return absl::InternalError("an op ran"); };
  const auto only_type = [](const Tensor& like) { return Tensor::Wrap(like.type(), nullptr); };
  const std::vector<Tensor> batch = Batch();
  EXPECT_THAT(t.train->Warm({only_type(batch[0]), only_type(batch[1])}).value(),
              ElementsAre(TensorType{DType::kFloat32, {}}, TensorType{DType::kInt64, {}}));
  EXPECT_THAT(t.predict->Warm({only_type(batch[0])}).value(),
              ElementsAre(TensorType{DType::kFloat32, {3, 4}}));
  EXPECT_EQ(t.session->state_version(), 0);
  t.hook = nullptr;

  const int64_t allocations = allocator->allocations;
  const size_t bytes = allocator->bytes_held;
  constexpr int kRounds = 1000;
  for (int i = 0; i < kRounds; ++i) {
    t.Step();
    t.Predict();
  }
  EXPECT_EQ(allocator->allocations - allocations, 3 * kRounds);
  EXPECT_EQ(allocator->bytes_held, bytes);
  EXPECT_EQ(HostBytes(t), bytes);
  EXPECT_EQ(messages, 2);
  EXPECT_THAT(t.predict->Run({only_type(batch[0])}),
              FailsWith(StatusCode::kInvalidArgument, "input \"x\" has no memory"));
  t.session = nullptr;
  EXPECT_EQ(allocator->bytes_held, 0);
}

TEST(MemoryCap, RefusesARunThatWouldPassItAndNothingElse) {
  const Training t({.memory_cap = 64 << 10});
  EXPECT_THAT(t.train->Run(Batch(4096)),
              FailsWith(StatusCode::kResourceExhausted, "a cap of 65536"));
  ExpectOnlyStepsTaken(t, 0);
  EXPECT_LE(t.session->Memory()[0].bytes.peak, 64 << 10);
}

TEST(ReleaseMemory, KeepsOnlyStateAndWhatRunsAreUsing) {
  Training t;
  const size_t state = HostBytes(t);
  EXPECT_EQ(state, 8 * 4 * 4 + 8 + 16);
  t.Step();
  EXPECT_GT(HostBytes(t), state);
  t.session->ReleaseMemory();
  EXPECT_EQ(HostBytes(t), state);

  Barrier barrier;
  t.hook = std::ref(barrier);
  const PendingRun held = t.train->RunAsync(Batch()).value();
  barrier.AwaitRun();
  t.session->ReleaseMemory(/*plans=*/true);
  barrier.Open();
  EXPECT_TRUE(held.result.get().ok());
  ExpectOnlyStepsTaken(t, 2);
}

TEST(Allocators, MayFailAtAnyPointOfAStep) {
  struct Failing final : Allocator {
    void* Allocate(size_t bytes, size_t alignment) override {
      if (left == 0) return nullptr;
      --left;
      return memory.Allocate(bytes, alignment);
    }
    void Deallocate(void* handle, size_t bytes) override { memory.Deallocate(handle, bytes); }
    CountingAllocator memory;
    int left = -1;
  };
  const auto allocator = std::make_shared<Failing>();
  int failures = 0;
  for (;; ++failures) {
    const Training t({.host_allocator = allocator});
    allocator->left = failures;
    const RunResult result = t.train->Run({Batch()[0], Slope({4, 3}).Transpose({1, 0})});
    allocator->left = -1;
    if (result.ok()) break;
    EXPECT_THAT(result, FailsWith(StatusCode::kResourceExhausted, "out of memory"));
    ExpectOnlyStepsTaken(t, 0);
  }
  EXPECT_GE(failures, 4) << "a dense copy, two results and the arena";
  EXPECT_EQ(allocator->memory.bytes_held, 0);
}

TEST(GivenOutputs, AreWrittenInPlace) {
  const Training t;
  int64_t steps = 0;
  const Tensor own = Tensor::Wrap({DType::kInt64, {}}, &steps);
  const std::vector<Tensor> results = t.train->Run(Batch(), {.outputs = {{}, own}}).value();
  EXPECT_EQ(results[0].ToDoubles()[0], Training().Step());
  EXPECT_EQ(results[1].data(), &steps);
  EXPECT_EQ(steps, 1);
  EXPECT_TRUE(t.train->RunAsync(Batch(), {.outputs = {{}, own}}).value().result.get().ok());
  EXPECT_EQ(steps, 2);
}

TEST(GivenOutputs, AreCheckedBeforeAnythingRuns) {
  const Training t;
  Function& twice = *t.session->GetFunction("train", {"guess", "guess"}).value();
  std::array<float, 64> memory = {};
  const auto at = [&](size_t byte, const Shape& shape, Strides strides = {}) {
    return Tensor::Wrap({DType::kFloat32, shape}, reinterpret_cast<char*>(memory.data()) + byte,
                        nullptr, std::move(strides));
  };
  const Tensor backwards = at(64, {3, 8}, {-8, 1});  // Bytes 0 to 96.
  const auto run = [&](std::vector<std::optional<Tensor>> outputs) {
    return twice.Run({backwards, Batch()[1]}, {.outputs = std::move(outputs)});
  };
  const Tensor fine = at(96, {3, 4});
  const std::pair<Tensor, const char*> cases[] = {
      {at(144, {4, 3}), "the tensor for output \"guess\" is f32[4,3], but the result is f32[3,4]"},
      {at(146, {3, 4}), "is not aligned"},
      {at(144, {3, 4}, {1, 3}), "is not row-major"},
      {Tensor(fine.type(), fine.strides(), {&memory[36], 47}, 0), "its buffer has 47"},
      {Tensor(fine.type(), fine.strides(), {}, 0), "has no memory"},
      {Tensor(fine.type(), fine.strides(), {.place = {DeviceKind::kCuda}}, 0), "is on cuda:0"},
      {at(0, {3, 4}), "overlaps input \"x\""},
      {at(140, {3, 4}), "overlaps the tensor for output \"guess\""}};
  for (const auto& [output, fault] : cases) {
    EXPECT_THAT(run({fine, output}), FailsWith(StatusCode::kInvalidArgument, fault));
  }
  EXPECT_THAT(run({fine}), FailsWith(StatusCode::kInvalidArgument, "expected 2 outputs"));
  EXPECT_THAT(t.train->Run(Batch(), {.stream = memory.data()}),
              FailsWith(StatusCode::kInvalidArgument, "cpu has none"));
  ExpectOnlyStepsTaken(t, 0);
  EXPECT_EQ(run({fine, at(144, {3, 4})}).status(), absl::OkStatus());
}

TEST(Exhaustion, IdleArenasMakeWayButNoOpRunsTwice) {
  const std::vector<Tensor> batch = Batch(4000);
  const Training uncapped;
  uncapped.Predict();  // Its packed weights count too, since plans are kept.
  ASSERT_TRUE(uncapped.train->Run(batch).ok());
  const size_t cap = uncapped.session->Memory()[0].bytes.peak;

  // The step's arena and the prediction's result do not fit together.
  Training t({.memory_cap = cap});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(t.train->Run(batch).status(), absl::OkStatus());
    EXPECT_GT(HostBytes(t) + batch[1].bytes(), cap);
    EXPECT_EQ(t.predict->Run({batch[0]}).status(), absl::OkStatus());
  }
  int calls = 0;
  t.hook = [&] {
    ++calls;
    return absl::ResourceExhaustedError("the table is full");
  };
  EXPECT_THAT(t.train->Run(batch), FailsWith(StatusCode::kResourceExhausted, "the table is full"));
  EXPECT_EQ(calls, 1);
}

class OnADevice : public testing::Test {
 protected:
  static constexpr Place kPlace = {DeviceKind::kCuda};

  void TearDown() override { EXPECT_THAT(adversary_->tally().violations, ElementsAre()); }

  Tensor Blank(const TensorType& type) const { return Tensor::Allocate(type, &context_).value(); }
  // The elements arrive only when something waits for the stream.
  Tensor Queued(const Tensor& host) {
    Tensor tensor = Blank(host.type());
    sources_.push_back(host);
    EXPECT_TRUE(stream_->Copy(tensor.address(), host.address(), host.bytes()).ok());
    return tensor;
  }
  std::vector<double> Fetch(const Tensor& tensor) const {
    return Download(tensor, context_).value().ToDoubles();
  }

  const std::shared_ptr<Adversary> adversary_ = std::make_shared<Adversary>();
  const Device device_ = AdversarialDevice(adversary_, kPlace);
  DeviceContext& context_ = *device_.context;
  const SessionOptions on_host_ = {.kernels = KernelTier::kReference};
  const SessionOptions options_ = {
      .device = kPlace, .kernels = KernelTier::kReference, .devices = {device_}};
  std::vector<Tensor> sources_;
  const std::unique_ptr<Stream> stream_ = context_.CreateStream().value();
};

TEST_F(OnADevice, OperandsMayMoveFromRunToRunThoughTheWorkIsCaptured) {
  const Training t(options_);
  const Training twin(on_host_);
  for (int step = 0; step < 6; ++step) {
    const std::vector<Tensor> batch = {Slope({3, 8}, static_cast<float>(step) / 8), Batch()[1]};
    const std::vector<Tensor> inputs = {Queued(batch[0]), Queued(batch[1])};
    const Tensor loss = Blank({DType::kFloat32, {}});
    const RunOptions options = {.outputs = {loss, {}}, .stream = stream_.get()};
    const RunResult result = step % 2 == 0
                                 ? t.train->Run(inputs, options)
                                 : t.train->RunAsync(inputs, options).value().result.get();
    EXPECT_THAT(result.value()[1].ToInts(), ElementsAre(step + 1));
    EXPECT_EQ(adversary_->tally().queued, 0);
    EXPECT_EQ(Fetch(loss), twin.train->Run(batch).value()[0].ToDoubles());
  }
  EXPECT_GT(adversary_->tally().replays, 0);
  EXPECT_EQ(t.Weights(), twin.Weights());
  EXPECT_EQ(t.Step(), twin.Step());
}

TEST_F(OnADevice, AnyValueCanBeDeliveredThere) {
  const Training t(options_);
  const Training twin(on_host_);
  const std::vector<std::string> fetch = {"x", "w", "rate", "guess", "guess"};
  for (const int64_t rows : {3, 0, 5, 3}) {
    const Tensor x = Batch(rows)[0];
    const std::vector<Tensor> expected =
        twin.session->GetFunction("predict", fetch).value()->Run({x}).value();
    RunOptions options = {.stream = stream_.get()};
    for (const Tensor& like : expected) options.outputs.emplace_back(Blank(like.type()));
    Function& function = *t.session->GetFunction("predict", fetch).value();
    for (const Tensor& input : {x, Queued(x)}) {
      EXPECT_EQ(function.Warm({input}, options).value()[3], expected[3].type());
      const std::vector<Tensor> results = function.Run({input}, options).value();
      for (size_t i = 0; i < fetch.size(); ++i) {
        EXPECT_EQ(Fetch(results[i]), expected[i].ToDoubles()) << fetch[i];
      }
    }
  }
  EXPECT_EQ(t.session->state_version(), 0);
}

TEST_F(OnADevice, AFailureAtAnyCallLeavesTheStateWholeOrACheckpointRestoresIt) {
  const std::string path = testing::TempDir() + "device.safetensors";
  ASSERT_TRUE(Training().session->SaveState(path).ok());
  int losses = 0;
  for (int calls = 0;; ++calls) {
    bool made_room = false;
    SessionOptions logged = options_;
    logged.log_level = LogLevel::kDebug;
    logged.log = [&](LogLevel, std::string_view text) {
      made_room |= text.ends_with("workspaces");
    };
    const Training t(logged);
    const std::vector<Tensor> inputs = {Queued(Batch()[0]), Batch()[1]};
    const RunOptions options = {.outputs = {Blank({DType::kFloat32, {}}), {}},
                                .stream = stream_.get()};
    adversary_->FailAfter(calls, Adversary::Failure::kOnce);
    const RunResult result = t.train->Run(inputs, options);
    if (!adversary_->has_failed()) break;
    ASSERT_EQ(result.ok(), made_room) << calls;
    ASSERT_TRUE(stream_->Synchronize().ok());
    if (!t.session->Snapshot().ok()) {
      ++losses;
      EXPECT_THAT(t.train->Run(Batch()), FailsWith(StatusCode::kInternal, "the state is lost"));
      EXPECT_TRUE(t.session->LoadState(path).ok());
    }
    ExpectOnlyStepsTaken(t, result.ok() ? 1 : 0, on_host_);
  }
  EXPECT_EQ(losses, 2) << "only the commit's two kernels can lose it";
}

TEST_F(OnADevice, MemoryIsListedAndReleasedAndFallbacksAreLogged) {
  std::string log;
  SessionOptions options = options_;
  options.memory_cap = 1 << 20;
  options.log = [&](LogLevel, std::string_view text) { log += text; };
  options.log_level = LogLevel::kWarning;
  const Training t(options);
  for (int i = 0; i < 3; ++i) t.Step();
  EXPECT_THAT(log, testing::MatchesRegex("m.pb: ops of entry .train. run on the host: .*op #1 "
                                         ".Dropout."));
  t.session->ReleaseMemory(/*plans=*/true);
  const std::vector<MemoryAccount> accounts = t.session->Memory();
  ASSERT_EQ(accounts.size(), 3);
  EXPECT_EQ(accounts[1].place, kPlace);
  EXPECT_EQ(accounts[1].bytes.in_use, 8 * 4 * 4 + 8);
  EXPECT_EQ(accounts[1].bytes.cap, 1 << 20);
  EXPECT_TRUE(accounts[2].pinned && accounts[2].bytes.peak > 0);
  EXPECT_EQ(adversary_->tally().allocations, 2);
  ExpectOnlyStepsTaken(t, 3, on_host_);
}

}  // namespace
}  // namespace plait
