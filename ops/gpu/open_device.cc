#include "ops/gpu/open_device.h"

#include <utility>

#include "device/error.h"
#include "ops/gpu/cuda/cuda_vendor.h"
#include "ops/gpu/kernels.h"
#include "ops/gpu/opencl/clblast_vendor.h"

namespace plait::gpu {

std::unique_ptr<Vendor> CreateVendor(GpuContext& context, bool allow_tf32) {
  return context.place().kind == DeviceKind::kCuda ? CreateCudaVendor(context, allow_tf32)
                                                   : CreateClblastVendor(context);
}

absl::StatusOr<Device> OpenDevice(std::shared_ptr<DeviceContext> context, bool allow_tf32) {
  auto* const gpu = dynamic_cast<GpuContext*>(context.get());
  if (gpu == nullptr) {
    return Invalid("the context on ", context->place().ToString(), " cannot compile kernels");
  }
  std::shared_ptr<const KernelLibrary> kernels(
      CreateKernels(*gpu, CreateVendor(*gpu, allow_tf32)).release(),
      [context](const KernelLibrary* library) { delete library; });
  return Device{std::move(context), std::move(kernels)};
}

}  // namespace plait::gpu
