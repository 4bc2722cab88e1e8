// One user's access to one device: its memory, with accounts and a cap, and its streams.

#ifndef PLAIT_DEVICE_DEVICE_CONTEXT_H_
#define PLAIT_DEVICE_DEVICE_CONTEXT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "device/allocator.h"
#include "device/buffer.h"
#include "device/place.h"
#include "device/stream.h"

namespace plait {

// Every buffer starts at a multiple of this: a cache line, and the widest vector.
inline constexpr size_t kBufferAlignment = 64;

enum class MemoryKind : uint8_t {
  kDevice,  // What the device's kernels read and write.
  kHost,    // Ordinary host memory.
  kPinned,  // Host memory that the device can copy from and to asynchronously.
};

struct MemoryStats {
  size_t in_use = 0;
  size_t peak = 0;
  size_t cap = 0;
};

// Thread-safe. A buffer may outlive its context, and returns to the allocator that it came from.
class DeviceContext {
 public:
  virtual ~DeviceContext() = default;

  Place place() const { return place_; }

  // Fails with ResourceExhausted past the cap. Zero bytes give an empty buffer and call nothing.
  absl::StatusOr<Buffer> Allocate(size_t bytes, MemoryKind kind = MemoryKind::kDevice);

  // Only while no other thread calls the context. Buffers may be freed meanwhile.
  void SetAllocator(MemoryKind kind, std::shared_ptr<Allocator> allocator);
  void SetCap(MemoryKind kind, size_t bytes);
  MemoryStats Stats(MemoryKind kind = MemoryKind::kDevice) const;
  // Has the allocators give back the blocks that they keep for reuse.
  void ReleaseIdleMemory();

  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;

  // Why the device was lost, if it was.
  virtual absl::Status Health() const { return absl::OkStatus(); }

  // Whether this context's streams can wait for the events of `other`, and copy to and from its
  // memory. It goes both ways, and a context is its own peer.
  virtual bool IsPeer(const DeviceContext& other) const { return &other == this; }

  // Whether its streams can capture work, to replay it at less cost.
  virtual bool CanCapture() const { return false; }

  // The driver's own context, in which an embedder can make buffers and streams. Null if none.
  virtual void* native_handle() const { return nullptr; }
  // An event at the present end of such a stream, for the host to wait for.
  virtual absl::StatusOr<std::unique_ptr<Event>> MarkNativeStream(void* stream);

 protected:
  // The subclass sets an allocator for each kind of memory.
  explicit DeviceContext(Place place);

 private:
  struct Account;

  Account& account(MemoryKind kind) const { return *accounts_[static_cast<int>(kind)]; }

  Place place_;
  std::array<std::shared_ptr<Account>, 3> accounts_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_DEVICE_CONTEXT_H_
