#include "device/cuda/cuda_event.h"

#include "device/error.h"

namespace plait::cuda {

EventPool::~EventPool() {
  primary_.CleanUp([&] {
    for (CUevent event : idle_) primary_.driver().cuEventDestroy(event);
  });
}

absl::StatusOr<std::unique_ptr<Event>> EventPool::Take() {
  RETURN_IF_ERROR(primary_.status());
  CUevent event = nullptr;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    event = idle_.back();
    idle_.pop_back();
  }
  if (event == nullptr) {
    RETURN_IF_ERROR(PLAIT_CUDA_CALL(primary_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
  }
  return std::make_unique<CudaEvent>(*this, event);
}

// A wait that is still queued keeps the mark that it was given, so the handle is free at once.
CudaEvent::~CudaEvent() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.push_back(handle_);
}

absl::StatusOr<bool> CudaEvent::IsReached() const {
  CUresult result = CUDA_SUCCESS;
  RETURN_IF_ERROR(primary().Run([&] {
    if (recorded_) result = primary().driver().cuEventQuery(handle_);
    return primary().Check("cuEventQuery", result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result);
  }));
  return result == CUDA_SUCCESS;
}

absl::Status CudaEvent::Synchronize() const {
  if (!recorded_) return primary().status();
  return PLAIT_CUDA_CALL(primary(), cuEventSynchronize, handle_);
}

absl::Status CudaEvent::RecordOn(CUstream stream) {
  RETURN_IF_ERROR(PLAIT_CUDA_CALL(primary(), cuEventRecord, handle_, stream));
  recorded_ = true;
  return absl::OkStatus();
}

absl::Status CudaEvent::HoldBack(PrimaryContext& waiter, CUstream stream) const {
  RETURN_IF_ERROR(waiter.status());
  RETURN_IF_ERROR(primary().status());
  if (!recorded_) return absl::OkStatus();
  return PLAIT_CUDA_CALL(waiter, cuStreamWaitEvent, stream, handle_, CU_EVENT_WAIT_DEFAULT);
}

}  // namespace plait::cuda
