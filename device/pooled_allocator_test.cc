#include "device/pooled_allocator.h"

#include <cstdlib>

#include "gtest/gtest.h"

namespace plait {
namespace {

struct ScarceMemory final : Allocator {
  void* Allocate(size_t bytes, size_t /*alignment*/) override {
    if (held + bytes > capacity) return nullptr;
    held += bytes;
    ++allocations;
    return std::malloc(1);
  }
  void Deallocate(void* handle, size_t bytes) override {
    held -= bytes;
    std::free(handle);
  }

  size_t capacity = 1'000'000;
  size_t held = 0;
  int allocations = 0;
};

class PooledAllocatorTest : public testing::Test {
 protected:
  // Whether `bytes` could be had. They are given back at once.
  bool Borrow(size_t bytes, size_t alignment = 64) {
    void* handle = pool_->Allocate(bytes, alignment);
    if (handle != nullptr) pool_->Deallocate(handle, bytes);
    return handle != nullptr;
  }

  void TearDown() override {
    pool_ = nullptr;
    EXPECT_EQ(source_->held, 0);
  }

  std::shared_ptr<ScarceMemory> source_ = std::make_shared<ScarceMemory>();
  std::unique_ptr<PooledAllocator> pool_ = std::make_unique<PooledAllocator>(source_, 1000);
};

TEST_F(PooledAllocatorTest, ReusesABlockThatFitsWell) {
  EXPECT_TRUE(Borrow(100) && Borrow(100) && Borrow(90));
  EXPECT_EQ(source_->allocations, 1);
  EXPECT_TRUE(Borrow(100, 256) && Borrow(10) && Borrow(101));
  EXPECT_EQ(source_->allocations, 4);
}

TEST_F(PooledAllocatorTest, StaysUnderItsCap) {
  EXPECT_TRUE(Borrow(600));
  void* held = pool_->Allocate(700, 64);
  EXPECT_EQ(source_->held, 700);
  EXPECT_FALSE(Borrow(301));
  EXPECT_TRUE(Borrow(300));
  pool_->Deallocate(held, 700);
}

TEST_F(PooledAllocatorTest, GivesIdleBlocksBackBeforeFailing) {
  source_->capacity = 300;
  EXPECT_TRUE(Borrow(200) && Borrow(300));
  EXPECT_FALSE(Borrow(301));
}

TEST_F(PooledAllocatorTest, GrowingSizesDoNotPileUp) {
  for (size_t bytes = 1; bytes <= 100; ++bytes) EXPECT_TRUE(Borrow(bytes));
  EXPECT_LE(source_->held, 200);
}

}  // namespace
}  // namespace plait
