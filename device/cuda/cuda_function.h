// A kernel that is loaded on a device.

#ifndef PLAIT_DEVICE_CUDA_CUDA_FUNCTION_H_
#define PLAIT_DEVICE_CUDA_CUDA_FUNCTION_H_

#include <memory>
#include <string>

#include "device/cuda/primary_context.h"
#include "device/gpu_context.h"

namespace plait::cuda {

// The `extern "C"` kernel named "plait_kernel" in `cubin`. A launch of no groups does nothing.
absl::StatusOr<std::shared_ptr<const GpuFunction>> LoadFunction(
    std::shared_ptr<PrimaryContext> primary, const std::string& cubin, int architecture);

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_CUDA_FUNCTION_H_
