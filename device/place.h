// Names a device: where memory lives and where an op runs.

#ifndef PLAIT_DEVICE_PLACE_H_
#define PLAIT_DEVICE_PLACE_H_

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace plait {

enum class DeviceKind : uint8_t { kCpu, kCuda, kOpenCl };

std::string_view Name(DeviceKind kind);

struct Place {
  // Reads "cpu", "cuda", "cuda:1", "opencl:0" and the like.
  static absl::StatusOr<Place> Parse(std::string_view text);

  std::string ToString() const;
  bool is_host() const { return kind == DeviceKind::kCpu; }
  friend auto operator<=>(Place, Place) = default;

  DeviceKind kind = DeviceKind::kCpu;
  int16_t index = 0;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_PLACE_H_
