// The source of one kind of memory. Embedders implement it to put Plait in their own pools.

#ifndef PLAIT_DEVICE_ALLOCATOR_H_
#define PLAIT_DEVICE_ALLOCATOR_H_

#include <cstddef>

namespace plait {

// Called from any thread, concurrently, and never with zero bytes.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Returns null when the memory is not to be had. `alignment` is a power of two.
  virtual void* Allocate(size_t bytes, size_t alignment) = 0;
  // Takes back what `Allocate` returned for the same `bytes`.
  virtual void Deallocate(void* handle, size_t bytes) = 0;

  // For one that keeps freed blocks: gives them back to where they came from.
  virtual void ReleaseIdle() {}
  // And from now on holds at most `bytes`, in use and idle together.
  virtual void SetCap(size_t /*bytes*/) {}
};

}  // namespace plait

#endif  // PLAIT_DEVICE_ALLOCATOR_H_
