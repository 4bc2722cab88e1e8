#include "executor/workspace.h"

#include <atomic>
#include <utility>

#include "device/error.h"

namespace plait {

absl::Status Queue::Follow(Queue& other) {
  RETURN_IF_ERROR(other.stream->Record(*other.event));
  return stream->Wait(*other.event);
}

absl::StatusOr<FaultWord> FaultWord::Create(DeviceContext& context) {
  FaultWord fault;
  ASSIGN_OR_RETURN(fault.word_, context.Allocate(sizeof(int32_t)));
  ASSIGN_OR_RETURN(fault.staging_, context.Allocate(sizeof(int32_t), MemoryKind::kPinned));
  return fault;
}

absl::Status FaultWord::Arm(Stream& stream) {
  if (std::exchange(known_zero_, false)) return absl::OkStatus();
  *static_cast<int32_t*>(staging_.handle) = 0;
  return CopyAndWait(stream, word_.at(), staging_.at(), sizeof(int32_t));
}

absl::StatusOr<int32_t> FaultWord::Read(Stream& stream) {
  RETURN_IF_ERROR(CopyAndWait(stream, staging_.at(), word_.at(), sizeof(int32_t)));
  const int32_t code = *static_cast<const int32_t*>(staging_.handle);
  known_zero_ = code == 0;
  return code;
}

int64_t Workspace::NextGeneration() {
  static std::atomic<int64_t> next = 0;
  return next++;
}

absl::StatusOr<const Buffer*> Workspace::Grow(Buffer& buffer, DeviceContext& context,
                                              MemoryKind kind, int64_t bytes) {
  if (buffer.size < bytes) {
    generation_ = NextGeneration();
    buffer = {};  // First, so that the two need not fit at once.
    ASSIGN_OR_RETURN(buffer, context.Allocate(bytes, kind));
  }
  return &buffer;
}

absl::StatusOr<const Buffer*> Workspace::Arena(DeviceContext& context, MemoryKind kind,
                                               int64_t bytes) {
  return Grow(devices_[context.place()].arenas[kind], context, kind, bytes);
}

absl::StatusOr<const Buffer*> Workspace::Inbox(DeviceContext& context, int input, int64_t bytes) {
  return Grow(devices_[context.place()].inboxes[input], context, MemoryKind::kDevice, bytes);
}

absl::StatusOr<Queue*> Workspace::QueueOf(DeviceContext& context, int index, DeviceClock* clock) {
  OnDevice& device = devices_[context.place()];
  std::deque<Queue>& queues = clock ? device.timed_queues : device.queues;
  while (std::ssize(queues) <= index) {
    Queue queue;
    ASSIGN_OR_RETURN(queue.stream, clock ? clock->CreateTimedStream() : context.CreateStream());
    ASSIGN_OR_RETURN(queue.event, context.CreateEvent());
    queues.push_back(std::move(queue));
  }
  return &queues[index];
}

absl::StatusOr<Event*> Workspace::EventOf(DeviceContext& context, int index) {
  std::vector<std::unique_ptr<Event>>& events = devices_[context.place()].events;
  while (std::ssize(events) <= index) {
    ASSIGN_OR_RETURN(std::unique_ptr<Event> event, context.CreateEvent());
    events.push_back(std::move(event));
  }
  return events[index].get();
}

absl::StatusOr<FaultWord*> Workspace::FaultWordOf(DeviceContext& context) {
  std::optional<FaultWord>& word = devices_[context.place()].fault_word;
  if (!word) {
    ASSIGN_OR_RETURN(word, FaultWord::Create(context));
  }
  return &*word;
}

}  // namespace plait
