// Which kernels a session runs on the host.

#ifndef PLAIT_OPS_KERNEL_TIER_H_
#define PLAIT_OPS_KERNEL_TIER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "device/error.h"

namespace plait {

enum class KernelTier : uint8_t {
  kTuned,      // The widest vectors that the processor has, and oneDNN.
  kPortable,   // The same sources, built for the baseline instruction set, and no oneDNN.
  kReference,  // The obvious loops, with no fusion.
};

inline absl::StatusOr<KernelTier> ParseKernelTier(std::string_view text) {
  if (text == "tuned") return KernelTier::kTuned;
  if (text == "portable") return KernelTier::kPortable;
  if (text == "reference") return KernelTier::kReference;
  return Invalid("unknown kernels \"", text, "\": expected tuned, portable or reference");
}

}  // namespace plait

#endif  // PLAIT_OPS_KERNEL_TIER_H_
