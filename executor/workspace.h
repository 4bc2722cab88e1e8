// What one run borrows besides threads: arenas, streams and events. It serves any plan of a
// session, and grows to fit the largest that has used it.

#ifndef PLAIT_EXECUTOR_WORKSPACE_H_
#define PLAIT_EXECUTOR_WORKSPACE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device_clock.h"
#include "device/device_context.h"
#include "device/stream.h"

namespace plait {

class Recorder;

// A stream, with an event that is its own.
struct Queue {
  // Makes this queue's later work follow all that `other` has now.
  absl::Status Follow(Queue& other);

  std::unique_ptr<Stream> stream;
  std::unique_ptr<Event> event;
};

// Where a device's kernels report bad elements. See `DeviceCall`.
class FaultWord {
 public:
  static absl::StatusOr<FaultWord> Create(DeviceContext& context);

  Address address() const { return word_.at(); }

  // Before a run: zeroes it, unless the last run was seen to leave it so.
  absl::Status Arm(Stream& stream);
  // After one, with the device's streams idle: returns the code, or 0.
  absl::StatusOr<int32_t> Read(Stream& stream);

 private:
  bool known_zero_ = false;
  Buffer word_;
  Buffer staging_;
};

// Each getter makes the thing on first use. Only arenas and inboxes are ever replaced.
class Workspace {
 public:
  absl::StatusOr<const Buffer*> Arena(DeviceContext& context, MemoryKind kind, int64_t bytes);
  // Where an input is copied that the caller has on the device.
  absl::StatusOr<const Buffer*> Inbox(DeviceContext& context, int input, int64_t bytes);
  // With `clock`, which is the context's, one whose stream takes stamps.
  absl::StatusOr<Queue*> QueueOf(DeviceContext& context, int index, DeviceClock* clock = nullptr);
  absl::StatusOr<Event*> EventOf(DeviceContext& context, int index);
  absl::StatusOr<FaultWord*> FaultWordOf(DeviceContext& context);

  // Changes whenever a buffer is replaced. No two workspaces ever have the same.
  int64_t generation() const { return generation_; }

  // A borrower that sets this, to have its run timed, clears it again.
  Recorder* recorder = nullptr;

 private:
  // Queues come last, since they finish their work when they are destroyed.
  struct OnDevice {
    std::map<MemoryKind, Buffer> arenas;
    std::map<int, Buffer> inboxes;
    std::optional<FaultWord> fault_word;
    std::vector<std::unique_ptr<Event>> events;
    std::deque<Queue> queues, timed_queues;
  };

  static int64_t NextGeneration();
  absl::StatusOr<const Buffer*> Grow(Buffer& buffer, DeviceContext& context, MemoryKind kind,
                                     int64_t bytes);

  std::map<Place, OnDevice> devices_;
  int64_t generation_ = NextGeneration();
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_WORKSPACE_H_
