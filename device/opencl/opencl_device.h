// What is known of an OpenCL device before any context is opened on it.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_DEVICE_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_DEVICE_H_

#include <string>
#include <vector>

#include "device/gpu_context.h"
#include "device/opencl/opencl_api.h"
#include "device/platform.h"

namespace plait::opencl {

struct DeviceInfo {
  cl_platform_id platform;
  cl_device_id id;
  DeviceDescription description;
  GpuLimits limits;
  std::string build_options;
  // All that a compiled kernel depends on, but for its source.
  std::string target;
};

// The devices of every installed driver that can compile kernels, numbered in the loader's order.
std::vector<DeviceInfo> FindDevices();

}  // namespace plait::opencl

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_DEVICE_H_
