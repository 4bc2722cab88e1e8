// The host as a device. Its streams run their work at once, on the calling thread.
//
// Whatever their caps, its contexts together get no more memory than the machine and the process's
// control group have left.

#ifndef PLAIT_DEVICE_CPU_CPU_PLATFORM_H_
#define PLAIT_DEVICE_CPU_CPU_PLATFORM_H_

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <new>
#include <utility>

#include "absl/status/status.h"
#include "device/device_context.h"
#include "device/platform.h"

namespace plait {

const Platform& CpuPlatform();

// Ordinary host memory.
std::shared_ptr<Allocator> CreateHeapAllocator();

// A context with accounts of its own, each capped at the memory of the machine or control group.
std::shared_ptr<DeviceContext> CreateCpuContext();

// The context of host tensors that belong to no session, such as those read from files.
DeviceContext& HostContext();

// While it lasts, `context` is this thread's `ChargedContext`.
class ChargeTo {
 public:
  explicit ChargeTo(DeviceContext& context);
  ChargeTo(const ChargeTo&) = delete;
  ChargeTo& operator=(const ChargeTo&) = delete;
  ~ChargeTo();

 private:
  DeviceContext* outer_;
};

// Where host memory comes from when no context is named. By default that is `HostContext`.
DeviceContext& ChargedContext();

// For containers whose size a program decides: all but tiny blocks come from `ChargedContext`. It
// throws `OutOfMemory`, which `CatchOutOfMemory` turns back into an error.
std::pmr::memory_resource* ChargedMemory();

struct OutOfMemory : std::bad_alloc {
  explicit OutOfMemory(absl::Status cause) : status(std::move(cause)) {}
  absl::Status status;
};

template <typename Call>
auto CatchOutOfMemory(Call call) -> decltype(call()) {
  try {
    return call();
  } catch (const OutOfMemory& refusal) {
    return refusal.status;
  }
}

// To call before taking about `bytes` straight from the heap: fails if `ChargedContext` would not
// grant as many.
absl::Status CheckHostRoom(int64_t bytes);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_CPU_PLATFORM_H_
