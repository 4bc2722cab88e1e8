// Opens the devices that a session needs.

#ifndef PLAIT_API_OPEN_DEVICES_H_
#define PLAIT_API_OPEN_DEVICES_H_

#include "absl/status/status.h"
#include "api/session.h"
#include "executor/devices.h"

namespace plait {

// The host, the session's devices, and each that an op names. No other back end is loaded. Each
// gets the allocators and the cap of `options`.
absl::Status OpenDevices(const Program& program, const SessionOptions& options, Devices& devices);

}  // namespace plait

#endif  // PLAIT_API_OPEN_DEVICES_H_
