// Keeps freed blocks for reuse, since a driver's own allocation is slow and may stall the device.

#ifndef PLAIT_DEVICE_POOLED_ALLOCATOR_H_
#define PLAIT_DEVICE_POOLED_ALLOCATOR_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "device/allocator.h"

namespace plait {

// Blocks are never split or merged, so handles may be opaque. A freed block is reused at once: no
// queued work may still touch it. Giving one back takes nothing from the heap.
class PooledAllocator final : public Allocator {
 public:
  // Holds at most `cap` bytes of `source`, in use and idle together.
  PooledAllocator(std::shared_ptr<Allocator> source, size_t cap);
  ~PooledAllocator() override;

  // Gives idle blocks back to the source, and asks it again, before it fails.
  void* Allocate(size_t bytes, size_t alignment) override;
  void Deallocate(void* handle, size_t bytes) override;
  void ReleaseIdle() override;
  void SetCap(size_t bytes) override;

 private:
  struct Block {
    void* handle;
    size_t bytes;
    size_t alignment;
  };
  using BySize = std::multimap<size_t, Block>;

  void* TakeIdle(size_t bytes, size_t alignment);
  void* TakeNew(size_t bytes, size_t alignment);
  // Under the cap, beside the blocks in use.
  size_t Room() const { return cap_ > used_bytes_ ? cap_ - used_bytes_ : 0; }
  // Gives idle blocks back, largest first, until at most `most` bytes of them are left.
  void Trim(size_t most);

  const std::shared_ptr<Allocator> source_;

  std::mutex mutex_;
  size_t cap_;
  std::unordered_map<void*, BySize::node_type> used_;  // Each ready to go among the idle.
  BySize idle_;
  size_t used_bytes_ = 0;
  size_t idle_bytes_ = 0;
  size_t peak_bytes_ = 0;  // Of `used_bytes_`.
};

}  // namespace plait

#endif  // PLAIT_DEVICE_POOLED_ALLOCATOR_H_
