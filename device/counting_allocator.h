// An allocator for tests, which counts its calls and can be told to refuse them.

#ifndef PLAIT_DEVICE_COUNTING_ALLOCATOR_H_
#define PLAIT_DEVICE_COUNTING_ALLOCATOR_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "device/allocator.h"

namespace plait {

struct CountingAllocator final : Allocator {
  // The memory reads as NaN, so a result that depends on bytes that nothing wrote shows it.
  void* Allocate(size_t bytes, size_t alignment) override {
    void* memory = nullptr;
    if (exhausted || posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
    ++allocations;
    bytes_held += bytes;
    return std::memset(memory, 0xff, bytes);
  }

  void Deallocate(void* handle, size_t bytes) override {
    bytes_held -= bytes;
    std::free(handle);
  }

  std::atomic<int64_t> allocations = 0;
  std::atomic<size_t> bytes_held = 0;
  std::atomic<bool> exhausted = false;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_COUNTING_ALLOCATOR_H_
