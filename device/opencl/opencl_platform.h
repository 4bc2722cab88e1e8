// The devices of every installed OpenCL driver, as one platform. Its contexts are `GpuContext`s,
// and those on one device, or on one driver's processors, are peers.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_PLATFORM_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_PLATFORM_H_

#include "absl/status/statusor.h"
#include "device/platform.h"

namespace plait {

// Loads OpenCL on the first call. The platform lives as long as the process, and has a device.
absl::StatusOr<const Platform*> OpenClPlatform();

}  // namespace plait

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_PLATFORM_H_
