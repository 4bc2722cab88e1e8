// NVIDIA's libraries: cuBLASLt for matrix products, and cuDNN for convolution and attention.

#ifndef PLAIT_OPS_GPU_CUDA_CUDA_VENDOR_H_
#define PLAIT_OPS_GPU_CUDA_CUDA_VENDOR_H_

#include <memory>

#include "device/gpu_context.h"
#include "ops/gpu/vendor.h"

namespace plait::gpu {

// `context` comes from `CudaPlatform`, and must outlive the result and its routines. Asking for a
// routine from a library that is not installed fails with Unavailable.
std::unique_ptr<Vendor> CreateCudaVendor(GpuContext& context, bool allow_tf32);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_CUDA_VENDOR_H_
