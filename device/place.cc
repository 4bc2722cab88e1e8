#include "device/place.h"

#include <array>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace plait {
namespace {

constexpr std::array<std::string_view, 3> kKindNames = {"cpu", "cuda", "opencl"};

}  // namespace

std::string_view Name(DeviceKind kind) { return kKindNames[static_cast<int>(kind)]; }

absl::StatusOr<Place> Place::Parse(std::string_view text) {
  for (DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda, DeviceKind::kOpenCl}) {
    std::string_view rest = text;
    if (!absl::ConsumePrefix(&rest, Name(kind))) continue;
    if (rest.empty()) return Place{kind};
    uint32_t index = 0;
    const uint32_t last = kind == DeviceKind::kCpu ? 0 : std::numeric_limits<int16_t>::max();
    if (absl::ConsumePrefix(&rest, ":") && absl::SimpleAtoi(rest, &index) && index <= last) {
      return Place{kind, static_cast<int16_t>(index)};
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown device \"", text, "\": expected cpu, cuda[:N] or opencl[:N]"));
}

std::string Place::ToString() const {
  return is_host() ? std::string(Name(kind)) : absl::StrCat(Name(kind), ":", index);
}

}  // namespace plait
