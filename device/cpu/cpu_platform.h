// The host as a device. Its streams run their work at once, on the calling thread.

#ifndef PLAIT_DEVICE_CPU_CPU_PLATFORM_H_
#define PLAIT_DEVICE_CPU_CPU_PLATFORM_H_

#include <memory>

#include "device/device_context.h"
#include "device/platform.h"

namespace plait {

const Platform& CpuPlatform();

// Ordinary host memory.
std::shared_ptr<Allocator> CreateHeapAllocator();

// A context with accounts of its own, each capped at the machine's memory.
std::shared_ptr<DeviceContext> CreateCpuContext();

// The context of host tensors that belong to no session, such as those read from files.
DeviceContext& HostContext();

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_CPU_PLATFORM_H_
