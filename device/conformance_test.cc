// Runs the conformance suite on the real back ends: all of them, or the one that PLAIT_TEST_DEVICE
// names. Only CUDA may be absent, and only when it was not named.

#include "device/conformance.h"

#include <algorithm>
#include <cstdlib>

#include "device/error.h"
#include "device/platforms.h"
#include "gtest/gtest.h"

namespace plait::conformance {
namespace {

size_t CountDevices(DeviceKind kind) {
  const absl::StatusOr<const Platform*> platform = FindPlatform(kind);
  return platform.ok() ? (*platform)->Devices().size() : 0;
}

// The device, then the next of its kind, which is the same one again if there is no other.
absl::StatusOr<Contexts> OpenWithNeighbour(DeviceKind kind, int index) {
  ASSIGN_OR_RETURN(const Platform* platform, FindPlatform(kind));
  Contexts contexts(2);
  ASSIGN_OR_RETURN(contexts[0], platform->CreateContext(index));
  const int count = static_cast<int>(platform->Devices().size());
  ASSIGN_OR_RETURN(contexts[1], platform->CreateContext((index + 1) % count));
  return contexts;
}

std::vector<Subject> RealDevices() {
  const char* named = secure_getenv("PLAIT_TEST_DEVICE");
  std::vector<Subject> subjects;
  for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda, DeviceKind::kOpenCl}) {
    if (named != nullptr && Place::Parse(named).value().kind != kind) continue;
    for (int i = 0; i < std::max<size_t>(CountDevices(kind), 1); ++i) {
      subjects.push_back({.name = absl::StrCat(Name(kind), i),
                          .open = [kind, i] { return OpenWithNeighbour(kind, i); },
                          .may_be_absent = kind == DeviceKind::kCuda && named == nullptr &&
                                           CountDevices(kind) == 0});
    }
  }
  return subjects;
}

PLAIT_INSTANTIATE_CONFORMANCE(Real, RealDevices());

}  // namespace
}  // namespace plait::conformance
