// Kernels, from OpenCL C to a driver's binary and from that to a function.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_FUNCTION_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_FUNCTION_H_

#include <memory>
#include <string>

#include "device/opencl/opencl_context.h"

namespace plait::opencl {

// An error carries the compiler's log.
absl::StatusOr<std::string> CompileToBinary(Context& context, const std::string& source);

absl::StatusOr<std::shared_ptr<const GpuFunction>> LoadFunction(Context& context,
                                                                const std::string& binary);

}  // namespace plait::opencl

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_FUNCTION_H_
