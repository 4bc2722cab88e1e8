// NVIDIA GPUs, through the CUDA driver.

#ifndef PLAIT_DEVICE_CUDA_CUDA_PLATFORM_H_
#define PLAIT_DEVICE_CUDA_CUDA_PLATFORM_H_

#include "absl/status/statusor.h"
#include "device/platform.h"

namespace plait {

// Loads the driver on the first call, or fails with Unavailable and the reason. Its contexts are
// `GpuContext`s, and all of them are peers.
absl::StatusOr<const Platform*> CudaPlatform();

}  // namespace plait

#endif  // PLAIT_DEVICE_CUDA_CUDA_PLATFORM_H_
