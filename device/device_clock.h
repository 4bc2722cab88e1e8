// Tells when a device did its work, by its own clock. A `DeviceContext` that can is one of these
// too.

#ifndef PLAIT_DEVICE_DEVICE_CLOCK_H_
#define PLAIT_DEVICE_DEVICE_CLOCK_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "device/stream.h"

namespace plait {

// When a stream reached some point. Its context must outlive it.
class Timestamp {
 public:
  virtual ~Timestamp() = default;

  // `other` is of any stream of the same context, and may be the later. Both streams have been
  // synchronised.
  virtual absl::StatusOr<std::chrono::nanoseconds> Since(const Timestamp& other) const = 0;
};

// Thread-safe.
class DeviceClock {
 public:
  // Like any other stream, but it takes stamps, and may be slower for it.
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateTimedStream() = 0;
  // Of the present end of such a stream, which is not capturing.
  virtual absl::StatusOr<std::unique_ptr<Timestamp>> Stamp(Stream& stream) = 0;

 protected:
  ~DeviceClock() = default;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_DEVICE_CLOCK_H_
