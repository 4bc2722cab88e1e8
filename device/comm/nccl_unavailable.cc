// NCCL, in a build that had no CUDA headers.

#include <plait_cuda.h>

#include "device/comm/nccl_context.h"

#ifdef PLAIT_CUDA_PROBLEM

namespace plait {

absl::StatusOr<NcclLibrary> NcclLibrary::Open() {
  return absl::UnavailableError("Plait was built without CUDA");
}

absl::StatusOr<std::shared_ptr<CommContext>> JoinNccl(
    Ranks& /*ranks*/, DeviceContext& /*context*/, const absl::StatusOr<NcclLibrary>& /*library*/) {
  return NcclLibrary::Open().status();
}

}  // namespace plait

#endif  // PLAIT_CUDA_PROBLEM
