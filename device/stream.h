// Ordering on a device: streams run their work in order, and events order work across streams.
//
// Every error names its device. One that leaves the device unusable is sticky: from then on every
// call on its streams and events, and every allocation, fails with that first cause, and none
// hangs.

#ifndef PLAIT_DEVICE_STREAM_H_
#define PLAIT_DEVICE_STREAM_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "device/buffer.h"

namespace plait {

// Marks a point in a stream. Recording again moves the mark; earlier waits keep the old one. An
// event that was never recorded counts as reached. Any threads may use it at once, except to record
// it.
class Event {
 public:
  virtual ~Event() = default;

  // Whether all work before the mark has finished. Never blocks, and becomes true in the end with
  // no other call being made.
  virtual absl::StatusOr<bool> IsReached() const = 0;

  // Blocks until it is reached.
  virtual absl::Status Synchronize() const = 0;
};

// Captured work, with its addresses and arguments frozen. It is never replayed concurrently with
// itself.
class Capture {
 public:
  virtual ~Capture() = default;
};

// A queue of work on one device. A call may return before its work has run, so whatever the work
// touches must outlive it. Any thread may use a stream, one at a time. Its context must outlive it.
class Stream {
 public:
  // Waits for its work first.
  virtual ~Stream() = default;

  // Copies between ranges that do not overlap. One is on this stream's device, and the other there,
  // on a peer or on the host. With host memory that is not this context's pinned memory, it may
  // block.
  virtual absl::Status Copy(Address to, Address from, size_t bytes) = 0;

  // Marks the present end of this stream. `event` comes from the same context.
  virtual absl::Status Record(Event& event) = 0;

  // Holds later work back until `event`, which comes from a peer context, is reached. The `Record`
  // call that it refers to must have returned already.
  virtual absl::Status Wait(const Event& event) = 0;

  // Blocks until the queue is empty, and returns the first failure of its work.
  virtual absl::Status Synchronize() = 0;

  // The rest needs a context that `CanCapture`.
  //
  // Between these two calls, which one thread makes, work is noted down in place of being queued. A
  // stream of the same context joins in by waiting for an event recorded meanwhile, and this stream
  // must wait for all of that one's work before the end. No other event may be waited for, and
  // those recorded meanwhile mean nothing afterwards, until they are recorded again. `EndCapture`
  // leaves every stream usable even if it fails.
  virtual absl::Status BeginCapture() { return CannotCapture(); }
  virtual absl::StatusOr<std::unique_ptr<Capture>> EndCapture() { return CannotCapture(); }

  // Queues all of the captured work, in the partial order that it had, as one item of this stream.
  virtual absl::Status Replay(const Capture& /*capture*/) { return CannotCapture(); }

 private:
  static absl::Status CannotCapture() { return absl::UnimplementedError("cannot capture"); }
};

// Leaves no work behind, even if it fails.
inline absl::Status CopyAndWait(Stream& stream, Address to, Address from, size_t bytes) {
  absl::Status status = stream.Copy(to, from, bytes);
  status.Update(stream.Synchronize());
  return status;
}

}  // namespace plait

#endif  // PLAIT_DEVICE_STREAM_H_
