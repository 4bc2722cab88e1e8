// The back end's own logic, against a fake of the driver. None of this runs on a GPU.

#include <cstring>
#include <thread>

#include "device/conformance.h"
#include "device/cuda/fake_driver_testing.h"
#include "device/cuda/nvrtc.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait::conformance {
namespace {

std::vector<Subject> FakeSubjects() {
  const auto open = []() -> absl::StatusOr<Contexts> {
    static const Platform* platform = CreatePlatform(cuda::FakeDriver::Table())->release();
    return Contexts{platform->CreateContext(0).value(), platform->CreateContext(1).value()};
  };
  return {{.name = "not_a_gpu", .open = open}};
}

// The suites that need no kernel to run.
PLAIT_INSTANTIATE_CLAIM(FakeDriver, Basics, kNothing, FakeSubjects());
PLAIT_INSTANTIATE_CLAIM(FakeDriver, Peers, kPeers, FakeSubjects());
PLAIT_INSTANTIATE_CLAIM(FakeDriver, Captures, kCapture, FakeSubjects());
PLAIT_INSTANTIATE_CLAIM(FakeDriver, Clocks, kClock, FakeSubjects());

}  // namespace
}  // namespace plait::conformance

namespace plait::cuda {
namespace {

using ::testing::HasSubstr;

constexpr char kEmptyKernel[] = R"(extern "C" __global__ void plait_kernel() {})";

TEST(WithoutDriver, EverySymbolIsInTheToolkitsStubUnderItsVersionedName) {
  const absl::StatusOr<SharedLibrary> stub = OpenToolkitLibrary("stubs/libcuda.so");
  if (!stub.ok()) GTEST_SKIP() << stub.status();
  const absl::StatusOr<Driver> driver = Driver::Open(stub->path());
  ASSERT_EQ(driver.status(), absl::OkStatus());
  EXPECT_EQ(reinterpret_cast<void*>(driver->cuMemAlloc), stub->Find("cuMemAlloc_v2"));
  EXPECT_EQ(reinterpret_cast<void*>(driver->cuStreamBeginCapture),
            stub->Find("cuStreamBeginCapture_v2"));
  EXPECT_EQ(CreatePlatform(*driver).status().code(), absl::StatusCode::kUnavailable);
}

TEST(WithoutDriver, NvrtcCompilesOrGivesItsLog) {
  EXPECT_THAT(CompileToCubin(kEmptyKernel, 90).value(), HasSubstr(".text.plait_kernel"));
  EXPECT_THAT(CompileToCubin("int x = missing;", 90).status().message(), HasSubstr("\"missing\""));
  EXPECT_THAT(CompileToCubin(kEmptyKernel, 11).status().message(), HasSubstr("sm_11"));
  EXPECT_NE(CubinTarget(80).value(), CubinTarget(90).value());
}

TEST_F(OnFakeDriver, DescribesItsDevicesAndNamesOneThatIsAbsent) {
  ASSERT_EQ(platform_->Devices().size(), 2);
  EXPECT_EQ(platform_->Devices()[1].capability, "sm_90");
  EXPECT_EQ(context_->limits().most_group_size, 256);
  EXPECT_EQ(
      platform_->CreateContext(2).status().message(),
      "there is no device cuda:2; the CUDA devices are cuda:0 (not a GPU), cuda:1 (not a GPU)");
}

TEST_F(OnFakeDriver, RefusesADriverThatIsTooOld) {
  FakeDriver::Settings().version = 12040;
  EXPECT_THAT(CreatePlatform(FakeDriver::Table()).status().message(), HasSubstr("CUDA 12.4"));
}

TEST_F(OnFakeDriver, EnablesPeerAccessBothWays) {
  const auto other = Open(1);
  EXPECT_TRUE(FakeDriver::HasPeerAccess(0, 1));
  EXPECT_TRUE(FakeDriver::HasPeerAccess(1, 0));
}

TEST_F(OnFakeDriver, LeavesTheHostProgramsContextAndCaptureAlone) {
  FakeDriver::Settings().host_program_captures = true;
  PLAIT_EXPECT_OK(Open(1)->primary()->Run([&] {
    const Buffer buffer = context_->Allocate(64).value();
    const absl::Status status = context_->CreateStream().value()->Synchronize();
    EXPECT_EQ(FakeDriver::CurrentDevice(), 1);
    return status;
  }));
}

TEST_F(OnFakeDriver, ThePoolGivesIdleMemoryBackBeforeItFails) {
  constexpr size_t kMiB = size_t{1} << 20;
  FakeDriver::Settings().free_bytes = 3 * kMiB;
  PLAIT_EXPECT_OK(context_->Allocate(2 * kMiB).status());
  PLAIT_EXPECT_OK(context_->Allocate(3 * kMiB).status());
  EXPECT_EQ(context_->Allocate(4 * kMiB).status().code(), absl::StatusCode::kResourceExhausted);
  PLAIT_EXPECT_OK(context_->Allocate(kMiB).status());
}

TEST_F(OnFakeDriver, AReusedEventForgetsItsMark) {
  const auto stream = context_->CreateStream().value();
  PLAIT_EXPECT_OK(stream->BeginCapture());
  PLAIT_EXPECT_OK(stream->Record(*context_->CreateEvent().value()));
  PLAIT_EXPECT_OK(stream->EndCapture().status());

  const int objects = FakeDriver::LiveObjects();
  const auto event = context_->CreateEvent().value();
  EXPECT_EQ(FakeDriver::LiveObjects(), objects);
  EXPECT_TRUE(event->IsReached().value());
  PLAIT_EXPECT_OK(event->Synchronize());
  PLAIT_EXPECT_OK(stream->Wait(*event));
}

TEST_F(OnFakeDriver, FreesOnlyOnceACaptureOnAnotherThreadHasEnded) {
  const auto stream = context_->CreateStream().value();
  const int objects = FakeDriver::LiveObjects();
  PLAIT_EXPECT_OK(stream->BeginCapture());
  std::jthread([&] {
    const auto other = Open(0);
    PLAIT_EXPECT_OK(other->Allocate(64).status());
    PLAIT_EXPECT_OK(other->Compile(kEmptyKernel).status());
    PLAIT_EXPECT_OK(other->CreateStream().value()->Synchronize());
  }).join();
  EXPECT_GT(FakeDriver::LiveObjects(), objects);
  PLAIT_EXPECT_OK(stream->EndCapture().status());
  EXPECT_EQ(FakeDriver::LiveObjects(), objects);
}

TEST_F(OnFakeDriver, SurvivesCapturesThatDoNotPair) {
  const auto stream = context_->CreateStream().value();
  EXPECT_EQ(stream->EndCapture().status().code(), absl::StatusCode::kFailedPrecondition);
  PLAIT_EXPECT_OK(stream->BeginCapture());
  EXPECT_FALSE(stream->BeginCapture().ok());
}

TEST_F(OnFakeDriver, PassesEachArgumentByItsAddress) {
  const auto function = context_->Compile(kEmptyKernel).value();
  const auto stream = context_->CreateStream().value();
  const Buffer buffer = context_->Allocate(64).value();
  int launches = 0;
  FakeDriver::Settings().on_launch = [&](unsigned groups, unsigned group_size, void** parameters) {
    const auto holds = [&](int i, auto value) {
      return std::memcmp(parameters[i], &value, sizeof(value)) == 0;
    };
    ++launches;
    EXPECT_EQ(groups, 3);
    EXPECT_EQ(group_size, 32);
    EXPECT_TRUE(holds(0, static_cast<char*>(buffer.handle) + 8));
    EXPECT_TRUE(holds(1, int32_t{-7}));
    EXPECT_TRUE(holds(2, int64_t{9} << 32));
    EXPECT_TRUE(holds(3, 1.25f));
    EXPECT_TRUE(holds(4, uint64_t{0}));
  };
  PLAIT_EXPECT_OK(function->Launch(
      *stream, {3, 32}, {buffer.at(8), -7, int64_t{9} << 32, 1.25f, Address{.offset = 4}}));
  PLAIT_EXPECT_OK(function->Launch(*stream, {0, 32}, {}));
  EXPECT_FALSE(function->Launch(*stream, {(int64_t{1} << 32) + 1, 32}, {}).ok());
  EXPECT_EQ(launches, 1);
}

TEST_F(OnFakeDriver, StartsEarlyOnlyAKernelThatWaitsByItself) {
  const auto function = context_->Compile(kEmptyKernel).value();
  const auto stream = context_->CreateStream().value();
  PLAIT_EXPECT_OK(function->Launch(*stream, {1, 32}, {}));
  EXPECT_EQ(FakeDriver::Settings().early_launches, 0);
  PLAIT_EXPECT_OK(function->Launch(*stream, {1, 32, /*waits_by_itself=*/true}, {}));
  EXPECT_EQ(FakeDriver::Settings().early_launches, 1);
}

TEST_F(OnFakeDriver, ALossIsStickyWithItsFirstCause) {
  const auto sibling = Open(0);
  const auto function = context_->Compile(kEmptyKernel).value();
  const auto stream = context_->CreateStream().value();
  const auto capturing = context_->CreateStream().value();
  const auto event = context_->CreateEvent().value();
  const Buffer buffer = context_->Allocate(64).value();
  PLAIT_EXPECT_OK(capturing->BeginCapture());

  FakeDriver::Settings().fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  const absl::Status loss = stream->Synchronize();
  EXPECT_THAT(loss.message(),
              HasSubstr("cuda:0 is lost: cuStreamSynchronize reported illegal address"));

  FakeDriver::Settings().fault = CUDA_ERROR_LAUNCH_FAILED;
  for (const absl::Status& status :
       {stream->Copy(buffer.at(), buffer.at(8), 8), stream->Record(*event), stream->Wait(*event),
        stream->BeginCapture(), capturing->EndCapture().status(), event->Synchronize(),
        event->IsReached().status(), function->Launch(*stream, {1, 1}, {}),
        context_->Compile(kEmptyKernel).status(), context_->CreateEvent().status(),
        sibling->CreateStream().status(), platform_->CreateContext(0).status()}) {
    EXPECT_EQ(status, loss);
  }
  EXPECT_FALSE(context_->Allocate(64).ok());
}

TEST_F(OnFakeDriver, GivesEveryStreamAnAttachmentAheadOfItsUse) {
  const auto before = context_->CreateStream().value();
  bool fails = false;
  PLAIT_EXPECT_OK(context_->streams().Attach([&]() -> absl::StatusOr<std::shared_ptr<void>> {
    if (fails) return absl::InternalError("no more");
    return std::make_shared<int>();
  }));
  const auto after = context_->CreateStream().value();
  EXPECT_NE(CudaStream::From(*before).attachment(), nullptr);
  EXPECT_NE(CudaStream::From(*after).attachment(), nullptr);
  EXPECT_NE(CudaStream::From(*before).attachment(), CudaStream::From(*after).attachment());
  fails = true;
  EXPECT_EQ(context_->CreateStream().status().message(), "no more");
}

}  // namespace
}  // namespace plait::cuda
