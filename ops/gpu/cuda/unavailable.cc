// The vendor, in a build that had no CUDA headers.

#include <plait_cuda.h>

#include "glog/logging.h"
#include "ops/gpu/cuda/cuda_vendor.h"

#ifdef PLAIT_CUDA_PROBLEM

namespace plait::gpu {

std::unique_ptr<Vendor> CreateCudaVendor(GpuContext& /*context*/, bool /*allow_tf32*/) {
  LOG(FATAL) << "there can be no CUDA context in this build, because " PLAIT_CUDA_PROBLEM;
}

}  // namespace plait::gpu

#endif  // PLAIT_CUDA_PROBLEM
