// The back ends that this build has.

#ifndef PLAIT_DEVICE_PLATFORMS_H_
#define PLAIT_DEVICE_PLATFORMS_H_

#include "absl/status/statusor.h"
#include "device/place.h"
#include "device/platform.h"

namespace plait {

// The platform for `kind`, which lives as long as the process, or why it is unavailable. A
// driver is unavailable to the forked children of a process that has used it.
absl::StatusOr<const Platform*> FindPlatform(DeviceKind kind);

}  // namespace plait

#endif  // PLAIT_DEVICE_PLATFORMS_H_
