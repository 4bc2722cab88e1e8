// An embedder's own stream and context, against the fake of the driver.

#include <cstdint>

#include "device/conformance.h"
#include "device/cuda/fake_driver_testing.h"
#include "gtest/gtest.h"

namespace plait::cuda {
namespace {

TEST_F(OnFakeDriver, MarksTheEndOfAnEmbeddersStream) {
  const Driver driver = FakeDriver::Table();
  auto* context = static_cast<CUcontext>(context_->native_handle());
  const Buffer on_device = context_->Allocate(sizeof(int32_t)).value();
  const Buffer from = context_->Allocate(sizeof(int32_t), MemoryKind::kPinned).value();
  const Buffer to = context_->Allocate(sizeof(int32_t), MemoryKind::kPinned).value();
  *static_cast<int32_t*>(from.handle) = 7;

  CUstream stream = nullptr;
  ASSERT_EQ(driver.cuCtxPushCurrent(context), CUDA_SUCCESS);
  driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  driver.cuMemcpyAsync(ToDevicePointer(on_device.at()), ToDevicePointer(from.at()), sizeof(int32_t),
                       stream);
  driver.cuCtxPopCurrent(&context);

  PLAIT_EXPECT_OK(context_->MarkNativeStream(stream).value()->Synchronize());
  PLAIT_EXPECT_OK(
      CopyAndWait(*context_->CreateStream().value(), to.at(), on_device.at(), sizeof(int32_t)));
  EXPECT_EQ(*static_cast<const int32_t*>(to.handle), 7);
  context_->primary()->CleanUp([&] { driver.cuStreamDestroy(stream); });
}

TEST_F(OnFakeDriver, ReleasesTheBlocksThatItsPoolsKeep) {
  const int objects = FakeDriver::LiveObjects();
  PLAIT_EXPECT_OK(context_->Allocate(64).status());
  PLAIT_EXPECT_OK(context_->Allocate(64, MemoryKind::kPinned).status());
  EXPECT_EQ(FakeDriver::LiveObjects(), objects + 2);
  context_->SetCap(MemoryKind::kPinned, 63);
  EXPECT_EQ(FakeDriver::LiveObjects(), objects + 1);
  context_->ReleaseIdleMemory();
  EXPECT_EQ(FakeDriver::LiveObjects(), objects);
}

}  // namespace
}  // namespace plait::cuda
