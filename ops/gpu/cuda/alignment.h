// NVIDIA's libraries want more alignment than a routine's operands and scratch are promised.

#ifndef PLAIT_OPS_GPU_CUDA_ALIGNMENT_H_
#define PLAIT_OPS_GPU_CUDA_ALIGNMENT_H_

#include <cstdint>

#include "device/cuda/primary_context.h"
#include "device/device_context.h"

namespace plait::gpu {

// What the fast kernels need of an operand: that of their widest load.
inline constexpr int64_t kVectorAlignment = 16;
inline constexpr int64_t kWorkspaceAlignment = 256;

inline bool IsVectorAligned(Address address) {
  return cuda::ToDevicePointer(address) % kVectorAlignment == 0;
}

// How much scratch is sure to hold an aligned workspace of `bytes`.
inline int64_t ScratchForWorkspace(int64_t bytes) {
  return bytes == 0 ? 0 : bytes + kWorkspaceAlignment - static_cast<int64_t>(kBufferAlignment);
}

inline Address WorkspaceIn(Address scratch) {
  scratch.offset += static_cast<int64_t>(-cuda::ToDevicePointer(scratch) % kWorkspaceAlignment);
  return scratch;
}

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_CUDA_ALIGNMENT_H_
