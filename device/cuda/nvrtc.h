// Compiles CUDA C++ with NVRTC, which needs neither a driver nor a device.
//
// NVRTC is loaded on first use. Where it is missing, everything here fails with Unavailable.

#ifndef PLAIT_DEVICE_CUDA_NVRTC_H_
#define PLAIT_DEVICE_CUDA_NVRTC_H_

#include <string>

#include "absl/status/statusor.h"

namespace plait {

// Machine code for `architecture`, which is 90 for sm_90. The source can include no header, and a
// function with no execution space is a device function. Division and square root are correctly
// rounded, subnormals are kept, and only a call of `fma` fuses a product with a sum.
absl::StatusOr<std::string> CompileToCubin(const std::string& source, int architecture);

// Everything but the source that such a cubin depends on.
absl::StatusOr<std::string> CubinTarget(int architecture);

}  // namespace plait

#endif  // PLAIT_DEVICE_CUDA_NVRTC_H_
