#include "device/platforms.h"

#include "device/cpu/cpu_platform.h"
#include "device/cuda/cuda_platform.h"
#include "device/opencl/opencl_platform.h"

namespace plait {

absl::StatusOr<const Platform*> FindPlatform(DeviceKind kind) {
  if (kind == DeviceKind::kCuda) return CudaPlatform();
  if (kind == DeviceKind::kOpenCl) return OpenClPlatform();
  return &CpuPlatform();
}

}  // namespace plait
