#include "device/platforms.h"

#include "absl/strings/str_cat.h"
#include "device/cpu/cpu_platform.h"
#include "device/opencl/opencl_platform.h"

namespace plait {

absl::StatusOr<const Platform*> FindPlatform(DeviceKind kind) {
  if (kind == DeviceKind::kCpu) return &CpuPlatform();
  if (kind == DeviceKind::kOpenCl) return OpenClPlatform();
  return absl::UnavailableError(
      absl::StrCat("this version of Plait has no ", Name(kind), " back end"));
}

}  // namespace plait
