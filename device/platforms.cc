#include "device/platforms.h"

#include "device/cpu/cpu_platform.h"
#include "device/cuda/cuda_platform.h"
#include "device/fork.h"
#include "device/opencl/opencl_platform.h"

namespace plait {

absl::StatusOr<const Platform*> FindPlatform(DeviceKind kind) {
  if (kind == DeviceKind::kCpu) return &CpuPlatform();
  static constinit ProcessClaim cuda, opencl;
  const bool is_cuda = kind == DeviceKind::kCuda;
  ProcessClaim& driver = is_cuda ? cuda : opencl;
  if (!driver.Take()) return LeftInParent(is_cuda ? "CUDA" : "OpenCL");
  absl::StatusOr<const Platform*> platform = is_cuda ? CudaPlatform() : OpenClPlatform();
  if (!platform.ok()) driver.Drop();
  return platform;
}

}  // namespace plait
