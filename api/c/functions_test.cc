#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <semaphore>
#include <thread>

#include "CL/cl.h"
#include "api/c/testing.h"

namespace plait {
namespace {

using ::testing::ElementsAre;
using namespace std::chrono_literals;

// A step that stops in its first op until the test lets it go on.
class GatedStepTest : public testing::Test {
 protected:
  GatedStepTest() {
    CustomOp gate = UnaryOp("test.Gate", [this](const OpCall& call) {
      entered_.release();
      open_.acquire();
      std::ranges::copy(Values(call.inputs[0]), call.outputs[0].data<float>());
    });
    gate.writes = {"gate"};
    session_ = OpenText(R"(
      state { name: "total" dtype: FLOAT32 shape: [2] }
      blocks {
        inputs { name: "x" dtype: FLOAT32 shape: [2] }
        ops { type: "test.Gate" inputs: "x" outputs: "x" }
        ops { type: "Add" inputs: ["total", "x"] outputs: "total" }
        outputs: "total"
      })",
                        {.custom_ops = {gate}});
  }

  Function step() const { return session_->GetFunction(); }

  std::counting_semaphore<> entered_{0};
  std::counting_semaphore<> open_{0};
  std::optional<Session> session_;
};

TEST(FunctionTest, WarmsWithPlaceholders) {
  int plans = 0;
  const Session session =
      OpenText(kTotals, {.log = [&](plait_log_level, std::string_view) { ++plans; }});
  const Function scale = session.GetFunction("scale");
  const Tensors types = scale.Warm({Tensor::Placeholder(PLAIT_FLOAT32, {5, 2})});
  EXPECT_THAT(types.at(1).shape(), ElementsAre(5, 2));
  EXPECT_EQ(types[1].bytes(), nullptr);
  EXPECT_EQ(plans, 1);
  scale.Run({Tensor::Zeros(PLAIT_FLOAT32, {5, 2})});
  EXPECT_EQ(plans, 1);
  session.GetFunction("add").Warm({Pair(1, 2)});
  EXPECT_EQ(session.state_version(), 0);
}

TEST(FunctionTest, WarmingNeedsTheElementsThatShapesDependOn) {
  const Session session = OpenText(R"(blocks {
    inputs { name: "sizes" dtype: INT64 shape: [1] }
    ops { type: "ConstantOfShape" inputs: "sizes" outputs: "y" }
    outputs: "y" })");
  EXPECT_THAT([&] { session.GetFunction().Warm({Tensor::Placeholder(PLAIT_INT64, {1})}); },
              Fails(PLAIT_INVALID_ARGUMENT, "sizes"));
}

TEST(FunctionTest, RunsFromManyThreads) {
  const Session session = OpenText(kTotals);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int run = 0; run < 50; ++run) session.GetFunction("add").Run({Pair(1, 2)});
    });
  }
  threads.clear();
  EXPECT_THAT(Values(session.GetState("total")), ElementsAre(200, 400));
}

TEST(FunctionTest, UsesTheCallersBuffers) {
  const Session session = OpenText(kTotals);
  session.SetState({{"total", Pair(10, 100)}});
  float x[] = {1, 2, 3, 4}, y[4] = {};
  const int64_t shape[] = {2, 2}, upside_down[] = {-2, 1};
  const Tensor input =
      Tensor::Wrap({sizeof(plait_buffer), {PLAIT_FLOAT32, 2, shape}, x, sizeof x, 8, upside_down});
  const Tensors results =
      session.GetFunction("scale").Run({input}, {.outputs = {Tensor::Wrap({2, 2}, y, 4), {}}});
  EXPECT_THAT(y, ElementsAre(30, 400, 10, 200));
  EXPECT_EQ(results[0].bytes(), y);
  EXPECT_THAT(Values(results[1]), ElementsAre(-3, -4, -1, -2));
}

TEST(FunctionTest, WaitsForTheCallersStreamOnADevice) {
  const Session session = OpenText(kTotals, {.device = "opencl"});
  const auto context = static_cast<cl_context>(session.native_context());
  cl_device_id devices[16];
  ASSERT_EQ(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, nullptr), 0);
  const std::shared_ptr<_cl_command_queue> queue(
      clCreateCommandQueue(context, devices[0], 0, nullptr), clReleaseCommandQueue);
  const std::shared_ptr<_cl_event> gate(clCreateUserEvent(context, nullptr), clReleaseEvent);
  std::array<float, 2> values = {3, 4};
  const int64_t shape[] = {2};
  cl_mem memory[2];
  Tensors tensors;
  for (cl_mem& block : memory) {
    block = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, nullptr, nullptr);
    const plait_buffer buffer = {.size = sizeof buffer,
                                 .type = {PLAIT_FLOAT32, 1, shape},
                                 .data = block,
                                 .bytes = sizeof values,
                                 .device = "opencl"};
    tensors.push_back(Tensor::Wrap(buffer, std::shared_ptr<_cl_mem>(block, clReleaseMemObject)));
  }
  EXPECT_EQ(tensors[0].bytes(), nullptr);
  cl_event held = gate.get();
  ASSERT_EQ(clEnqueueWriteBuffer(queue.get(), memory[0], CL_FALSE, 0, sizeof values, &values, 1,
                                 &held, nullptr),
            0);

  const Function add = session.GetFunction("add");
  RunOptions options = {.timeout = 20ms, .outputs = {tensors[1]}, .stream = queue.get()};
  add.Warm({tensors[0]}, {.outputs = options.outputs});
  EXPECT_THAT([&] { add.Run({tensors[0]}, options); }, Fails(PLAIT_DEADLINE_EXCEEDED));
  options.timeout.reset();
  const PendingRun run = add.Start({tensors[0]}, options);
  clSetUserEventStatus(held, CL_COMPLETE);
  run.Wait();
  values = {};
  clEnqueueReadBuffer(queue.get(), memory[1], CL_TRUE, 0, sizeof values, &values, 0, nullptr,
                      nullptr);
  EXPECT_THAT(values, ElementsAre(3, 4));
  EXPECT_EQ(session.Memory().size(), 3);
}

TEST(FunctionTest, ACallbackMayFreeTheSession) {
  std::optional<Session> session = OpenText(kTotals);
  std::binary_semaphore started(0);
  const auto seen = std::make_shared<std::promise<Tensors>>();
  session->GetFunction().Start({Pair(1, 2)}, {}, [&, seen](const Error*, const Tensors& results) {
    started.acquire();
    session.reset();
    seen->set_value(results);
  });
  started.release();
  EXPECT_THAT(Values(seen->get_future().get()[0]), ElementsAre(1, 2));
  EXPECT_FALSE(session.has_value());
}

TEST(FunctionTest, ACallbackFindsItsHandleAndMayFreeIt) {
  const Function add = OpenText(kTotals).GetFunction("add");
  const Tensor x = Pair(1, 2);
  plait_tensor* const input = x.get();
  static std::binary_semaphore ended(0);
  const plait_done_callback done = [](void* user, const plait_error*, const plait_tensor* const*,
                                      size_t) {
    plait_run* const run = *static_cast<plait_run**>(user);
    EXPECT_NE(run, nullptr);
    EXPECT_FALSE(plait_run_is_done(run));
    plait_run_free(run);
    ended.release();
  };
  for (int round = 0; round < 200; ++round) {
    plait_run* run = nullptr;
    ASSERT_EQ(plait_function_start(add.get(), &input, 1, nullptr, done, &run, &run), nullptr);
    ended.acquire();
  }
}

TEST(FunctionTest, AForkedChildDoesNotWaitForARunOfItsParents) {
  const Function add = OpenText(kTotals).GetFunction("add");
  const PendingRun ended = add.Start({Pair(1, 2)});
  ended.Wait();
  std::binary_semaphore called(0), forked(0);
  const PendingRun pending = add.Start({Pair(1, 2)}, {}, [&](const Error*, const Tensors&) {
    called.release();
    forked.acquire();
  });
  called.acquire();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    pending.Cancel();
    EXPECT_TRUE(pending.done());
    EXPECT_THAT([&] { pending.Wait(); }, Fails(PLAIT_FAILED_PRECONDITION, "only in the parent"));
    EXPECT_THAT(Values(ended.Wait()[0]), ElementsAre(1, 2));
    EXPECT_THAT(Values(add.Run({Pair(1, 2)})[0]), ElementsAre(3, 6));
    _exit(HasFailure() ? 1 : 0);
  }
  forked.release();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(Values(pending.Wait()[0]), ElementsAre(2, 4));
}

TEST_F(GatedStepTest, APendingRunKeepsItsSessionAlive) {
  const PendingRun run = step().Start({Pair(1, 2)});
  session_.reset();
  open_.release();
  EXPECT_THAT(Values(run.Wait()[0]), ElementsAre(1, 2));
}

TEST_F(GatedStepTest, AsynchronousStepsKeepTheirOrder) {
  std::vector<float> seen;
  const auto note = [&](const Error* error, const Tensors& results) {
    seen.push_back(error ? -1 : Values(results[0])[0]);
  };
  step().Start({Pair(1, 0)}, {}, note);
  step().Start({Pair(10, 0)}, {}, note);
  const PendingRun last = step().Start({Pair(100, 0)}, {}, note);
  EXPECT_FALSE(last.done());
  open_.release(3);
  EXPECT_THAT(Values(last.Wait()[0]), ElementsAre(111, 0));
  EXPECT_TRUE(last.done());
  EXPECT_THAT(seen, ElementsAre(1, 11, 111));
}

TEST_F(GatedStepTest, ACancelOrADeadlineChangesNothing) {
  const Canceller canceller;
  std::future<Tensors> running = std::async(
      std::launch::async, [&] { return step().Run({Pair(1, 2)}, {.canceller = canceller}); });
  entered_.acquire();
  EXPECT_THAT([&] { step().Run({Pair(1, 2)}, {.timeout = 1ms}); }, Fails(PLAIT_DEADLINE_EXCEEDED));
  canceller.Cancel();
  open_.release();
  const std::shared_future<Tensors> outcome = running.share();
  EXPECT_THAT([&] { outcome.get(); }, Fails(PLAIT_CANCELLED));
  EXPECT_THAT([&] { step().Run({Pair(1, 2)}, {.timeout = 0s}); }, Fails(PLAIT_DEADLINE_EXCEEDED));

  open_.release();
  const Tensors results = step().Run({Pair(5, 6)}, {.timeout = std::chrono::nanoseconds::max()});
  EXPECT_THAT(Values(results[0]), ElementsAre(5, 6));
}

TEST_F(GatedStepTest, ARunHoldsItsBuffersAndReleasesThemOnceHoweverItEnds) {
  for (const bool cancel : {false, true}) {
    float x[] = {1, 2}, y[2];
    std::atomic<int> releases = 0;
    const auto lend = [&](float* data) {
      return Tensor::Wrap({2}, data, 2, std::shared_ptr<void>(data, [&](void*) { ++releases; }));
    };
    plait_code code = -1;
    std::optional<PendingRun> run = step().Start(
        {lend(x)}, {.outputs = {lend(y)}},
        [&](const Error* error, const Tensors&) { code = error ? error->code() : PLAIT_OK; });
    entered_.acquire();
    EXPECT_EQ(releases, 0);
    if (cancel) run->Cancel();
    open_.release();
    while (!run->done()) std::this_thread::yield();
    EXPECT_EQ(code, cancel ? PLAIT_CANCELLED : PLAIT_OK);
    run.reset();
    // The worker may be the last to let go.
    while (releases < 2) std::this_thread::yield();
    EXPECT_THAT(Values(session_->GetState("total")), ElementsAre(1, 2));
    EXPECT_EQ(releases, 2);
  }
}

TEST_F(GatedStepTest, FreeingTheSessionEndsTheRunsInFlight) {
  std::atomic<int> callbacks = 0;
  for (int i = 0; i < 5; ++i) {
    step().Start({Pair(1, 2)}, {}, [&](const Error*, const Tensors&) { ++callbacks; });
  }
  entered_.acquire();
  const std::jthread opener([&] { open_.release(5); });
  session_.reset();
  EXPECT_EQ(callbacks, 5);
}

TEST(CValuesTest, PassesStringsSequencesAndOptionals) {
  const Function function = OpenText(R"(
    blocks {
      inputs { name: "words" dtype: STRING shape: -1 }
      inputs { name: "list" dtype: FLOAT32 shape: 2 sequence: true }
      inputs { name: "maybe" dtype: INT4 optional: true }
      ops { type: "StringConcat" inputs: ["words", "words"] outputs: "twice" }
      outputs: ["twice", "list", "maybe"]
    })")
                                .GetFunction();
  EXPECT_TRUE(function.is_sequence(1) && !function.is_optional(1));
  EXPECT_TRUE(function.is_optional(2) && !function.is_sequence(2));
  const Tensors results =
      function.Run({Tensor::Strings({2}, {std::string("é\0", 3), ""}),
                    Tensor::Sequence({Pair(1, 2), Pair(3, 4)}), Tensor::Absent()});
  EXPECT_EQ(results[0].string(0), std::string("é\0é\0", 6));
  EXPECT_EQ(results[0].string(1), "");
  EXPECT_EQ(results[0].bytes(), nullptr);
  EXPECT_EQ(results[1].dtype(), PLAIT_SEQUENCE);
  EXPECT_THAT(Values(results[1].item(1)), testing::ElementsAre(3, 4));
  EXPECT_EQ(results[2].dtype(), PLAIT_ABSENT);
  EXPECT_THAT([&] { results[1].item(2); }, Fails(PLAIT_OUT_OF_RANGE));
  EXPECT_THAT([&] { results[1].string(0); }, Fails(PLAIT_INVALID_ARGUMENT, "expected str"));
  EXPECT_THAT([&] { Tensor::Sequence(results); }, Fails(PLAIT_INVALID_ARGUMENT, "items[1]"));
  EXPECT_THAT([] { Tensor::Strings({2}, {"a"}); }, Fails(PLAIT_INVALID_ARGUMENT, "str[2]"));
  EXPECT_THAT([] { Tensor::Placeholder(PLAIT_STRING, {1}).string(0); },
              Fails(PLAIT_INVALID_ARGUMENT, "placeholder"));
}

TEST(CValuesTest, WritesNoStringsToTheCallersMemory) {
  const Function function = OpenText(R"(
    blocks {
      inputs { name: "x" dtype: STRING }
      ops { type: "Identity" inputs: "x" outputs: "y" }
      outputs: "y"
    })")
                                .GetFunction();
  const RunOptions options = {.outputs = {Tensor::Zeros(PLAIT_STRING, {})}};
  EXPECT_THAT([&] { function.Run({Tensor::Strings({}, {"a"})}, options); },
              Fails(PLAIT_INVALID_ARGUMENT, "the caller's memory"));
}

}  // namespace
}  // namespace plait
