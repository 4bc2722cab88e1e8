#include "tests/shortage.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string>

#include "gtest/gtest.h"

namespace plait {
namespace {

constexpr int64_t kPlenty = int64_t{1} << 62;

std::atomic<int64_t> allocations_left = kPlenty;  // Below 0 once one has been refused.
std::atomic<bool> refuses_the_rest = false;
std::atomic<int64_t> live_blocks = 0;

void* AllocateOrThrow(size_t bytes, size_t alignment) {
  void* memory = AllocateUnlessShort(bytes, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

void Shortage::Begin() const {
  refuses_the_rest = lasting_;
  allocations_left = allowed_;
}

void Shortage::End() { struck_ = allocations_left.exchange(kPlenty) < 0; }

void* AllocateUnlessShort(size_t bytes, size_t alignment) {
  if (const int64_t left = allocations_left--; left == 0 || (left < 0 && refuses_the_rest)) {
    return nullptr;
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) != 0) {
    return nullptr;
  }
  ++live_blocks;
  return memory;
}

void FreeAllocated(void* memory) {
  if (memory != nullptr) --live_blocks;
  std::free(memory);
}

int64_t ForEachShortage(const std::function<void(Shortage&)>& trial, int stride) {
  if (secure_getenv("PLAIT_EVERY_ALLOCATION") != nullptr) stride = 1;
  for (int64_t allowed = 0;; allowed += stride) {
    for (const bool lasting : {false, true}) {
      SCOPED_TRACE("allocation " + std::to_string(allowed) + (lasting ? " and all after" : ""));
      Shortage shortage(allowed, lasting);
      trial(shortage);
      if (!shortage.struck() || testing::Test::HasFailure()) return allowed;
    }
  }
}

int64_t LiveBlocks() {
  {
    SCOPED_TRACE("GoogleTest keeps what it allocates for the first of these.");
  }
  return live_blocks;
}

}  // namespace plait

// The C++ library's other forms call these, but a sanitizer's do not.
#pragma GCC visibility push(default)
#define PLAIT_REPLACE_HEAP(New, Delete)                                                           \
  void* operator New(size_t bytes) { return plait::AllocateOrThrow(bytes, 1); }                   \
  void* operator New(size_t bytes, std::align_val_t alignment) {                                  \
    return plait::AllocateOrThrow(bytes, static_cast<size_t>(alignment));                         \
  }                                                                                               \
  void* operator New(size_t bytes, const std::nothrow_t&) noexcept {                              \
    return plait::AllocateUnlessShort(bytes, 1);                                                  \
  }                                                                                               \
  void* operator New(size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {  \
    return plait::AllocateUnlessShort(bytes, static_cast<size_t>(alignment));                     \
  }                                                                                               \
  void operator Delete(void* memory) noexcept { plait::FreeAllocated(memory); }                   \
  void operator Delete(void* memory, size_t) noexcept { plait::FreeAllocated(memory); }           \
  void operator Delete(void* memory, std::align_val_t) noexcept { plait::FreeAllocated(memory); } \
  void operator Delete(void* memory, size_t, std::align_val_t) noexcept {                         \
    plait::FreeAllocated(memory);                                                                 \
  }
PLAIT_REPLACE_HEAP(new, delete)
PLAIT_REPLACE_HEAP(new[], delete[])
#pragma GCC visibility pop
