#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "device/counting_allocator.h"
#include "device/error.h"
#include "device/platforms.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::HasSubstr;

TEST(Place, ReadsWhatItPrints) {
  for (const char* text : {"cpu", "cuda:0", "cuda:3", "opencl:1"}) {
    EXPECT_EQ(Place::Parse(text).value().ToString(), text);
  }
  EXPECT_EQ(Place::Parse("cuda").value(), (Place{DeviceKind::kCuda, 0}));
  EXPECT_EQ(Place::Parse("cpu:0").value(), Place());
}

TEST(Place, RefusesAnythingElse) {
  for (const char* text : {"", "gpu", "CPU", "cpu:1", "cuda:", "cuda0", "cuda:-1", "cuda:32768"}) {
    EXPECT_THAT(Place::Parse(text).status().message(), HasSubstr("expected cpu, cuda[:N]")) << text;
  }
}

TEST(Within, PrefixesAnErrorAndKeepsItsCode) {
  EXPECT_EQ(Within("file", Unsupported("op ", 3)), absl::UnimplementedError("file: op 3"));
  EXPECT_EQ(Within("", Invalid("bad")), Invalid("bad"));
  EXPECT_TRUE(Within("file", absl::OkStatus()).ok());
}

TEST(Platforms, HaveOneHost) {
  const Platform& host = *FindPlatform(DeviceKind::kCpu).value();
  ASSERT_EQ(host.Devices().size(), 1);
  EXPECT_GT(host.Devices()[0].memory_bytes, 0);
  EXPECT_EQ(host.CreateContext(1).status().message(), "there is no device cpu:1");
}

// The accounts that `DeviceContext` keeps for every back end.
class Context : public testing::TestWithParam<DeviceKind> {
 protected:
  Buffer Allocate(size_t bytes, MemoryKind kind = MemoryKind::kDevice) {
    return context_->Allocate(bytes, kind).value();
  }

  std::shared_ptr<CountingAllocator> Count(MemoryKind kind) {
    auto allocator = std::make_shared<CountingAllocator>();
    context_->SetAllocator(kind, allocator);
    return allocator;
  }

  std::shared_ptr<DeviceContext> context_ =
      FindPlatform(GetParam()).value()->CreateContext(0).value();
};

TEST_P(Context, AlignsEveryBuffer) {
  for (size_t bytes : {1, 3, 64, 1000, 3 << 20}) {
    const Buffer buffer = Allocate(bytes, MemoryKind::kHost);
    EXPECT_EQ(buffer.size, bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.handle) % kBufferAlignment, 0);
  }
}

TEST_P(Context, CallsNoAllocatorForNoBytes) {
  const auto allocator = Count(MemoryKind::kDevice);
  context_->SetCap(MemoryKind::kDevice, 0);
  const Buffer buffer = Allocate(0);
  EXPECT_EQ(buffer.handle, nullptr);
  EXPECT_EQ(buffer.place, context_->place());
  EXPECT_EQ(allocator->allocations, 0);
}

TEST_P(Context, CountsBytesUntilTheLastCopyOfABufferGoes) {
  Buffer first = Allocate(100);
  Buffer copy = first;
  Allocate(50);
  first = {};
  EXPECT_EQ(context_->Stats().in_use, 100);
  copy = {};
  EXPECT_EQ(context_->Stats().in_use, 0);
  EXPECT_EQ(context_->Stats().peak, 150);
}

TEST_P(Context, KeepsEachKindOfMemoryApart) {
  const auto host = Count(MemoryKind::kHost);
  const auto pinned = Count(MemoryKind::kPinned);
  const Buffer buffers[] = {Allocate(1), Allocate(20, MemoryKind::kHost),
                            Allocate(300, MemoryKind::kPinned)};
  EXPECT_EQ(host->bytes_held, 20);
  EXPECT_EQ(pinned->bytes_held, 300);
  EXPECT_EQ(context_->Stats().in_use, 1);
  EXPECT_EQ(context_->Stats(MemoryKind::kPinned).in_use, 300);
}

TEST_P(Context, StopsAtTheCap) {
  context_->SetCap(MemoryKind::kDevice, 100);
  const Buffer held = Allocate(60);
  const absl::Status refused = context_->Allocate(41).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_THAT(refused.message(),
              HasSubstr("41 bytes were asked for, with 60 in use and a cap of 100"));
  EXPECT_FALSE(context_->Allocate(std::numeric_limits<size_t>::max()).ok());
  EXPECT_TRUE(context_->Allocate(40).ok());

  context_->SetCap(MemoryKind::kDevice, 10);
  EXPECT_FALSE(context_->Allocate(1).ok());
}

TEST_P(Context, ReportsAnAllocatorThatRefuses) {
  Count(MemoryKind::kDevice)->exhausted = true;
  EXPECT_TRUE(absl::IsResourceExhausted(context_->Allocate(8).status()));
  EXPECT_EQ(context_->Stats().peak, 0);
}

TEST_P(Context, ReturnsABufferToItsOwnAllocatorEvenAfterTheContextHasGone) {
  const auto first = Count(MemoryKind::kDevice);
  Buffer buffer = Allocate(8);
  const auto second = Count(MemoryKind::kDevice);
  context_ = nullptr;
  EXPECT_EQ(first->bytes_held, 8);
  buffer = {};
  EXPECT_EQ(first->bytes_held, 0);
  EXPECT_EQ(second->bytes_held, 0);
}

TEST_P(Context, HoldsToItsCapUnderManyThreads) {
  context_->SetCap(MemoryKind::kDevice, 250);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 2000; ++i) context_->Allocate(100).IgnoreError();
    });
  }
  threads.clear();
  EXPECT_EQ(context_->Stats().in_use, 0);
  EXPECT_THAT(context_->Stats().peak, testing::AnyOf(100, 200));
}

INSTANTIATE_TEST_SUITE_P(, Context, testing::Values(DeviceKind::kCpu),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace plait
