// A device as a session uses it.

#ifndef PLAIT_OPS_DEVICE_H_
#define PLAIT_OPS_DEVICE_H_

#include <memory>

#include "device/device_context.h"
#include "ops/kernel_library.h"

namespace plait {

struct Device {
  std::shared_ptr<DeviceContext> context;
  std::shared_ptr<const KernelLibrary> kernels;
};

}  // namespace plait

#endif  // PLAIT_OPS_DEVICE_H_
