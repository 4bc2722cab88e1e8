// Puts a CUDA or OpenCL context together with its kernels.

#ifndef PLAIT_OPS_GPU_OPEN_DEVICE_H_
#define PLAIT_OPS_GPU_OPEN_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "ops/device.h"
#include "ops/gpu/vendor.h"

namespace plait::gpu {

// The libraries of the context's back end. The context must outlive them.
std::unique_ptr<Vendor> CreateVendor(GpuContext& context, bool allow_tf32);

// `context` comes from `FindPlatform`. The kernels keep it alive. TF32 matters only to CUDA.
absl::StatusOr<Device> OpenDevice(std::shared_ptr<DeviceContext> context, bool allow_tf32);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_OPEN_DEVICE_H_
