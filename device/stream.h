// Ordering on a device: streams run their work in order, and events order work across streams.

#ifndef PLAIT_DEVICE_STREAM_H_
#define PLAIT_DEVICE_STREAM_H_

#include <cstddef>

#include "absl/status/status.h"
#include "device/buffer.h"

namespace plait {

// Marks a point in a stream. Recording again moves the mark; earlier waits keep the old one.
class Event {
 public:
  virtual ~Event() = default;

  // Whether all work before the mark has finished. True for an event that was never recorded.
  virtual bool IsReached() const = 0;
};

// A queue of work on one device. A call may return before its work has run, so whatever the work
// touches must outlive it. One thread at a time may use a stream.
class Stream {
 public:
  virtual ~Stream() = default;

  // Copies between ranges that do not overlap, each on the host or on this stream's device.
  virtual absl::Status Copy(const Buffer& to, size_t to_offset, const Buffer& from,
                            size_t from_offset, size_t bytes) = 0;

  // Marks the present end of this stream. `event` comes from the same context.
  virtual absl::Status Record(Event& event) = 0;

  // Holds later work back until `event` is reached. The `Record` call that it refers to must have
  // returned already.
  virtual absl::Status Wait(const Event& event) = 0;

  // Blocks until the queue is empty, and returns the first failure of its work.
  virtual absl::Status Synchronize() = 0;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_STREAM_H_
