#include "device/opencl/opencl_context.h"

#include "device/opencl/opencl_platform.h"
#include "gtest/gtest.h"

namespace plait::opencl {
namespace {

std::shared_ptr<Context> Open(int index) {
  return std::static_pointer_cast<Context>(OpenClPlatform().value()->CreateContext(index).value());
}

TEST(OpenClContextTest, TheTwoTestDevicesArePeers) {
  const std::vector<DeviceDescription> devices = OpenClPlatform().value()->Devices();
  ASSERT_EQ(devices.size(), 2);
  EXPECT_TRUE(Open(0)->IsPeer(*Open(1)));
  EXPECT_EQ(Open(1)->place().ToString(), "opencl:1");
  EXPECT_EQ(Open(1)->Stats().cap, devices[1].memory_bytes);
}

TEST(OpenClContextTest, RunningOutOfMemoryIsNotSticky) {
  const std::shared_ptr<Context> context = Open(0);
  EXPECT_EQ(context->Check(CL_MEM_OBJECT_ALLOCATION_FAILURE, "a call").code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(context->CreateStream().status(), absl::OkStatus());
}

TEST(OpenClContextTest, EveryCallFailsWithTheFirstCauseOfALoss) {
  const std::shared_ptr<Context> context = Open(1), peer = Open(0);
  const Buffer buffer = context->Allocate(8).value();
  const auto stream = context->CreateStream().value();
  const auto event = context->CreateEvent().value();
  const auto function = context->Compile("__kernel void plait_kernel() {}").value();

  const absl::Status cause = context->Check(CL_OUT_OF_RESOURCES, "a call");
  EXPECT_EQ(cause.message(), "opencl:1 is lost: a call gave CL_OUT_OF_RESOURCES");
  for (const absl::Status& status :
       {context->Check(CL_DEVICE_NOT_AVAILABLE, "another"), context->CreateStream().status(),
        context->CreateEvent().status(), context->Compile("").status(),
        stream->Copy(buffer.at(), buffer.at(4), 4), stream->Record(*event), stream->Wait(*event),
        stream->Synchronize(), event->IsReached().status(), event->Synchronize(),
        function->Launch(*stream, {1, 1}, {}), peer->CreateStream().value()->Wait(*event)}) {
    EXPECT_EQ(status, cause);
  }
}

}  // namespace
}  // namespace plait::opencl
