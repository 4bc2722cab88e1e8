// The functions of the CUDA driver that Plait calls.

#ifndef PLAIT_DEVICE_CUDA_DRIVER_H_
#define PLAIT_DEVICE_CUDA_DRIVER_H_

#include <cuda.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "device/cuda/toolkit.h"
#include "device/platform.h"

// Every call names its stream, so the variants for per-thread default streams (_ptsz) play no part.
// Nothing synchronises a whole context, which would break any capture that is open in it.
#define PLAIT_CUDA_DRIVER_FUNCTIONS(X) \
  X(cuCtxEnablePeerAccess)             \
  X(cuCtxPopCurrent)                   \
  X(cuCtxPushCurrent)                  \
  X(cuDeviceCanAccessPeer)             \
  X(cuDeviceGet)                       \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGetName)                   \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDeviceTotalMem)                  \
  X(cuDriverGetVersion)                \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventElapsedTime)                \
  X(cuEventQuery)                      \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)                \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy)                \
  X(cuGraphInstantiateWithFlags)       \
  X(cuGraphLaunch)                     \
  X(cuInit)                            \
  X(cuLaunchKernelEx)                  \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemFreeHost)                     \
  X(cuMemHostAlloc)                    \
  X(cuMemcpyAsync)                     \
  X(cuModuleGetFunction)               \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuStreamBeginCapture)              \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamEndCapture)                \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuThreadExchangeStreamCaptureMode)

namespace plait::cuda {

struct Driver {
  // Binds the functions of the library `name`, and calls none of them.
  static absl::StatusOr<Driver> Open(const std::string& name);

  // "CUDA_ERROR_OUT_OF_MEMORY (out of memory)".
  std::string Describe(CUresult result) const;

  PLAIT_CUDA_DRIVER_FUNCTIONS(PLAIT_CUDA_MEMBER)
};

// Initialises `driver`, and lists its devices.
absl::StatusOr<std::unique_ptr<Platform>> CreatePlatform(const Driver& driver);

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_DRIVER_H_
