// A back end: finds the devices of one kind, and opens contexts on them.

#ifndef PLAIT_DEVICE_PLATFORM_H_
#define PLAIT_DEVICE_PLATFORM_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device_context.h"
#include "device/place.h"

namespace plait {

struct DeviceDescription {
  Place place;
  std::string name;
  size_t memory_bytes = 0;
  std::string capability;
};

// Thread-safe.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual std::vector<DeviceDescription> Devices() const = 0;
  virtual absl::StatusOr<std::shared_ptr<DeviceContext>> CreateContext(int index) const = 0;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_PLATFORM_H_
