// The kernels of a CUDA or OpenCL device: emitted ones, and the vendor's for the heavy products.

#ifndef PLAIT_OPS_GPU_KERNELS_H_
#define PLAIT_OPS_GPU_KERNELS_H_

#include <memory>

#include "device/gpu_context.h"
#include "ops/gpu/vendor.h"
#include "ops/kernel_library.h"

namespace plait::gpu {

// `context` must outlive the result. With no `vendor`, every kernel is an emitted one.
std::unique_ptr<KernelLibrary> CreateKernels(GpuContext& context, std::unique_ptr<Vendor> vendor);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_KERNELS_H_
