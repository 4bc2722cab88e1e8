// The whole back end, in a build that had no CUDA headers.

#include <plait_cuda.h>

#include "device/cuda/cuda_platform.h"
#include "device/cuda/nvrtc.h"

#ifdef PLAIT_CUDA_PROBLEM

namespace plait {
namespace {

absl::Status BuiltWithoutCuda() {
  return absl::UnavailableError("Plait was built without CUDA, because " PLAIT_CUDA_PROBLEM
                                "; set CUDA_HOME and build it again");
}

}  // namespace

absl::StatusOr<const Platform*> CudaPlatform() { return BuiltWithoutCuda(); }

absl::StatusOr<std::string> CompileToCubin(const std::string& /*source*/, int /*architecture*/) {
  return BuiltWithoutCuda();
}

absl::StatusOr<std::string> CubinTarget(int /*architecture*/) { return BuiltWithoutCuda(); }

}  // namespace plait

#endif  // PLAIT_CUDA_PROBLEM
