// A stream is an in-order command queue, and an event or a timestamp is the last marker recorded
// for it.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_STREAM_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_STREAM_H_

#include <utility>

#include "device/opencl/opencl_api.h"
#include "device/opencl/opencl_context.h"
#include "device/stream.h"

namespace plait::opencl {

class Marker final : public Event, public Timestamp {
 public:
  explicit Marker(Context& context, Owned<cl_event> event = nullptr)
      : context_(context), event_(std::move(event)) {}

  absl::StatusOr<bool> IsReached() const override;
  absl::Status Synchronize() const override;
  absl::StatusOr<std::chrono::nanoseconds> Since(const Timestamp& other) const override;

 private:
  friend class Queue;

  absl::StatusOr<std::chrono::nanoseconds> ReachedAt() const;

  Context& context_;
  Owned<cl_event> event_;  // Null until it is recorded.
};

class Queue final : public Stream {
 public:
  Queue(Context& context, Owned<cl_command_queue> queue)
      : context_(context), queue_(std::move(queue)) {}
  ~Queue() override { Cl().Finish(handle()); }

  absl::Status Copy(Address to, Address from, size_t bytes) override;
  absl::Status Record(Event& event) override;
  absl::Status Wait(const Event& event) override;
  absl::Status Synchronize() override;

  cl_command_queue handle() const { return queue_.get(); }

 private:
  Context& context_;
  const Owned<cl_command_queue> queue_;
};

// `stream` comes from a `Context`.
inline cl_command_queue QueueOf(Stream& stream) { return static_cast<Queue&>(stream).handle(); }

inline cl_mem BufferOf(Address address) { return static_cast<cl_mem>(address.handle); }

}  // namespace plait::opencl

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_STREAM_H_
