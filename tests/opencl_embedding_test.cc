// A caller's own OpenCL buffers and queue, as an embedder would make them.

#include <chrono>

#include "api/trainee_testing.h"
#include "device/opencl/opencl_context.h"
#include "device/opencl/opencl_stream.h"
#include "device/platforms.h"
#include "device/shared_library.h"

namespace plait {
namespace {

using ::plait::opencl::Cl;
using ::plait::opencl::Owned;

class CallersOpenCl : public testing::Test {
 protected:
  static constexpr Place kPlace = {DeviceKind::kOpenCl};

  static cl_device_id FirstDevice() {
    const auto context = FindPlatform(kPlace.kind).value()->CreateContext(0).value();
    return static_cast<opencl::Context&>(*context).device().id;
  }

  Owned<cl_mem> NewBuffer(size_t bytes) const {
    return Owned<cl_mem>(Cl().CreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr));
  }
  static Tensor View(const Owned<cl_mem>& memory, size_t size, int64_t offset, const Shape& shape) {
    return {{DType::kFloat32, shape}, RowMajorStrides(shape), {memory.get(), size, kPlace}, offset};
  }

  const Training t_{{.device = kPlace}};
  const Training twin_{{.device = kPlace}};
  cl_context context_ = static_cast<cl_context>(t_.session->native_context());
  const Owned<cl_command_queue> queue_{
      Cl().CreateCommandQueue(context_, FirstDevice(), 0, nullptr)};
};

TEST_F(CallersOpenCl, ARunWaitsForTheQueueAndUsesTheBuffers) {
  const SharedLibrary library = SharedLibrary::Open({"libOpenCL.so.1"}).value();
  const auto create =
      reinterpret_cast<decltype(&clCreateUserEvent)>(library.Find("clCreateUserEvent"));
  const auto set =
      reinterpret_cast<decltype(&clSetUserEventStatus)>(library.Find("clSetUserEventStatus"));

  for (int step = 0; step < 3; ++step) {
    const std::vector<Tensor> batch = {Slope({3, 8}, static_cast<float>(step) / 8), Batch()[1]};
    const Owned<cl_mem> memory = NewBuffer(256);
    const Owned<cl_event> go(create(context_, nullptr));
    cl_event awaited = go.get();
    ASSERT_EQ(Cl().EnqueueWriteBuffer(queue_.get(), memory.get(), CL_FALSE, 64, batch[0].bytes(),
                                      batch[0].data(), 1, &awaited, nullptr),
              CL_SUCCESS);
    const std::vector<Tensor> inputs = {View(memory, 256, 64, {3, 8}), batch[1]};
    const RunOptions options = {.outputs = {View(memory, 256, 60, {}), {}}, .stream = queue_.get()};

    RunOptions hurried = options;
    hurried.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
    EXPECT_THAT(t_.train->Run(inputs, hurried), FailsWith(absl::StatusCode::kDeadlineExceeded, ""));
    const PendingRun pending = t_.train->RunAsync(inputs, options).value();
    set(awaited, CL_COMPLETE);
    ASSERT_EQ(pending.result.get().status(), absl::OkStatus());

    float loss = 0;
    Cl().EnqueueReadBuffer(queue_.get(), memory.get(), CL_TRUE, 60, sizeof loss, &loss, 0, nullptr,
                           nullptr);
    EXPECT_EQ(loss, twin_.train->Run(batch).value()[0].ToDoubles()[0]);
    t_.session->ReleaseMemory();
  }
  EXPECT_EQ(t_.Weights(), twin_.Weights());
}

TEST_F(CallersOpenCl, ABadBufferFailsTheStepAndNoMore) {
  const Owned<cl_mem> memory = NewBuffer(128);
  const std::vector<Tensor> inputs = {View(memory, 128, 0, {3, 8}), Batch()[1]};
  EXPECT_THAT(t_.train->Run(inputs, {.outputs = {View(memory, 128, 92, {}), {}}}),
              FailsWith(absl::StatusCode::kInvalidArgument, "overlaps input \"x\""));
  EXPECT_THAT(t_.train->Run({View(memory, 128, 64, {3, 8}), Batch()[1]}),
              FailsWith(absl::StatusCode::kInvalidArgument, "its buffer has 128"));
  EXPECT_THAT(t_.train->Run(Batch(), {.outputs = {View(memory, 4096, 1024, {}), {}}}),
              FailsWith(absl::StatusCode::kInternal, "clEnqueueCopyBuffer"));
  ExpectOnlyStepsTaken(t_, 0, {.device = kPlace});
}

}  // namespace
}  // namespace plait
