// CUDA events, from a pool.

#ifndef PLAIT_DEVICE_CUDA_CUDA_EVENT_H_
#define PLAIT_DEVICE_CUDA_CUDA_EVENT_H_

#include <memory>
#include <mutex>
#include <vector>

#include "device/cuda/primary_context.h"
#include "device/stream.h"

namespace plait::cuda {

// Thread-safe. It outlives its events.
class EventPool {
 public:
  explicit EventPool(PrimaryContext& primary) : primary_(primary) {}
  ~EventPool();

  absl::StatusOr<std::unique_ptr<Event>> Take();

 private:
  friend class CudaEvent;

  PrimaryContext& primary_;
  std::mutex mutex_;
  std::vector<CUevent> idle_;
};

class CudaEvent final : public Event {
 public:
  CudaEvent(EventPool& pool, CUevent handle) : pool_(pool), handle_(handle) {}
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override;

  absl::StatusOr<bool> IsReached() const override;
  absl::Status Synchronize() const override;

  // `stream` is in the event's own context.
  absl::Status RecordOn(CUstream stream);
  // `stream` is in `waiter`, which may be another device's context.
  absl::Status HoldBack(PrimaryContext& waiter, CUstream stream) const;

 private:
  PrimaryContext& primary() const { return pool_.primary_; }

  EventPool& pool_;
  const CUevent handle_;
  // Until then `handle_` may hold the mark of an earlier owner, even one from inside a capture.
  bool recorded_ = false;
};

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_CUDA_EVENT_H_
