// Matrix products on an OpenCL device, by CLBlast.

#ifndef PLAIT_OPS_GPU_OPENCL_CLBLAST_VENDOR_H_
#define PLAIT_OPS_GPU_OPENCL_CLBLAST_VENDOR_H_

#include <memory>

#include "device/gpu_context.h"
#include "ops/gpu/vendor.h"

namespace plait::gpu {

// It has routines for float32 only, since CLBlast sums float16 in float16, and none where CLBlast
// is not installed. `context` comes from `OpenClPlatform`, and must outlive the vendor and its
// routines.
std::unique_ptr<Vendor> CreateClblastVendor(GpuContext& context);

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_OPENCL_CLBLAST_VENDOR_H_
