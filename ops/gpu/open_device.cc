#include "ops/gpu/open_device.h"

#include <utility>

#include "device/error.h"
#include "ops/gpu/cuda/cuda_vendor.h"
#include "ops/gpu/kernels.h"
#include "ops/gpu/opencl/clblast_vendor.h"

namespace plait::gpu {

absl::StatusOr<Device> OpenDevice(std::shared_ptr<DeviceContext> context, bool allow_tf32) {
  auto* const gpu = dynamic_cast<GpuContext*>(context.get());
  if (gpu == nullptr) {
    return Invalid("the context on ", context->place().ToString(), " cannot compile kernels");
  }
  std::unique_ptr<Vendor> vendor = gpu->place().kind == DeviceKind::kCuda
                                       ? CreateCudaVendor(*gpu, allow_tf32)
                                       : CreateClblastVendor(*gpu);
  std::shared_ptr<const KernelLibrary> kernels(
      CreateKernels(*gpu, std::move(vendor)).release(),
      [context](const KernelLibrary* library) { delete library; });
  return Device{std::move(context), std::move(kernels)};
}

}  // namespace plait::gpu
