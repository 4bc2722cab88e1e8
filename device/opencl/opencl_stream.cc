#include "device/opencl/opencl_stream.h"

#include "device/error.h"

namespace plait::opencl {

absl::StatusOr<bool> Marker::IsReached() const {
  RETURN_IF_ERROR(context_.Health());
  if (event_ == nullptr) return true;
  cl_int state = CL_COMPLETE;
  RETURN_IF_ERROR(context_.Check(Cl().GetEventInfo(event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                   sizeof(state), &state, nullptr),
                                 "clGetEventInfo"));
  if (state < 0) return context_.Lose(state, "queued work");
  return state == CL_COMPLETE;
}

absl::Status Marker::Synchronize() const {
  RETURN_IF_ERROR(context_.Health());
  if (event_ == nullptr) return absl::OkStatus();
  cl_event event = event_.get();
  const cl_int code = Cl().WaitForEvents(1, &event);
  // The event's own state says more about a failure than the wait does.
  RETURN_IF_ERROR(IsReached().status());
  return context_.Check(code, "clWaitForEvents");
}

absl::StatusOr<std::chrono::nanoseconds> Marker::Since(const Timestamp& other) const {
  ASSIGN_OR_RETURN(const auto theirs, static_cast<const Marker&>(other).ReachedAt());
  ASSIGN_OR_RETURN(const auto ours, ReachedAt());
  return ours - theirs;
}

absl::StatusOr<std::chrono::nanoseconds> Marker::ReachedAt() const {
  cl_ulong nanos = 0;
  RETURN_IF_ERROR(context_.Check(Cl().GetEventProfilingInfo(event_.get(), CL_PROFILING_COMMAND_END,
                                                            sizeof(nanos), &nanos, nullptr),
                                 "clGetEventProfilingInfo"));
  return std::chrono::nanoseconds(nanos);
}

absl::Status Queue::Copy(Address to, Address from, size_t bytes) {
  RETURN_IF_ERROR(context_.Health());
  if (bytes == 0) return absl::OkStatus();
  const auto pointer = [](Address host) { return static_cast<char*>(host.handle) + host.offset; };
  if (from.place.is_host()) {
    return context_.Check(Cl().EnqueueWriteBuffer(handle(), BufferOf(to), CL_FALSE, to.offset,
                                                  bytes, pointer(from), 0, nullptr, nullptr),
                          "clEnqueueWriteBuffer");
  }
  if (to.place.is_host()) {
    return context_.Check(Cl().EnqueueReadBuffer(handle(), BufferOf(from), CL_FALSE, from.offset,
                                                 bytes, pointer(to), 0, nullptr, nullptr),
                          "clEnqueueReadBuffer");
  }
  return context_.Check(Cl().EnqueueCopyBuffer(handle(), BufferOf(from), BufferOf(to), from.offset,
                                               to.offset, bytes, 0, nullptr, nullptr),
                        "clEnqueueCopyBuffer");
}

absl::Status Queue::Record(Event& event) {
  RETURN_IF_ERROR(context_.Health());
  cl_event marker = nullptr;
  RETURN_IF_ERROR(context_.Check(Cl().EnqueueMarkerWithWaitList(handle(), 0, nullptr, &marker),
                                 "clEnqueueMarkerWithWaitList"));
  static_cast<Marker&>(event).event_.reset(marker);
  // Until its queue is flushed a marker may never be reached, by a poll or for another queue.
  return context_.Check(Cl().Flush(handle()), "clFlush");
}

absl::Status Queue::Wait(const Event& event) {
  const auto& marker = static_cast<const Marker&>(event);
  RETURN_IF_ERROR(context_.Health());
  RETURN_IF_ERROR(marker.context_.Health());
  cl_event awaited = marker.event_.get();
  if (awaited == nullptr) return absl::OkStatus();
  return context_.Check(Cl().EnqueueBarrierWithWaitList(handle(), 1, &awaited, nullptr),
                        "clEnqueueBarrierWithWaitList");
}

absl::Status Queue::Synchronize() {
  // `clFinish` need not report work that failed, so a marker is asked as well. The queue is drained
  // whatever happens, since the caller goes on to free what the work touches.
  Marker end(context_);
  const absl::Status recorded = Record(end);
  const cl_int code = Cl().Finish(handle());
  RETURN_IF_ERROR(recorded);
  RETURN_IF_ERROR(end.IsReached().status());
  return context_.Check(code, "clFinish");
}

}  // namespace plait::opencl
