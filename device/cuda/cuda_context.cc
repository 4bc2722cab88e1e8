#include "device/cuda/cuda_context.h"

#include <utility>

#include "device/cpu/cpu_platform.h"
#include "device/cuda/cuda_function.h"
#include "device/cuda/nvrtc.h"
#include "device/error.h"
#include "device/pooled_allocator.h"

namespace plait::cuda {
namespace {

// The driver's own allocation, of device memory or of pinned memory.
class DriverAllocator final : public Allocator {
 public:
  DriverAllocator(std::shared_ptr<PrimaryContext> primary, MemoryKind kind)
      : primary_(std::move(primary)), pinned_(kind == MemoryKind::kPinned) {}

  void* Allocate(size_t bytes, size_t alignment) override {
    if (alignment > kDriverAlignment) return nullptr;
    if (pinned_) {
      // Portable memory is pinned for every device's context.
      void* memory = nullptr;
      const absl::Status status =
          PLAIT_CUDA_CALL(*primary_, cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
      return status.ok() ? memory : nullptr;
    }
    CUdeviceptr memory = 0;
    const absl::Status status = PLAIT_CUDA_CALL(*primary_, cuMemAlloc, &memory, bytes);
    return status.ok() ? reinterpret_cast<void*>(memory) : nullptr;
  }

  void Deallocate(void* handle, size_t /*bytes*/) override {
    primary_->CleanUpOutsideCapture([&driver = primary_->driver(), pinned = pinned_, handle] {
      pinned ? driver.cuMemFreeHost(handle)
             : driver.cuMemFree(reinterpret_cast<CUdeviceptr>(handle));
    });
  }

 private:
  static constexpr size_t kDriverAlignment = 256;

  const std::shared_ptr<PrimaryContext> primary_;
  const bool pinned_;
};

// An event that keeps time, which those of the pool do not.
class EventTimestamp final : public Timestamp {
 public:
  EventTimestamp(PrimaryContext& primary, CUevent event) : primary_(primary), event_(event) {}
  EventTimestamp(const EventTimestamp&) = delete;
  EventTimestamp& operator=(const EventTimestamp&) = delete;
  ~EventTimestamp() override {
    primary_.CleanUp([&] { primary_.driver().cuEventDestroy(event_); });
  }

  absl::StatusOr<std::chrono::nanoseconds> Since(const Timestamp& other) const override {
    float millis = 0;
    RETURN_IF_ERROR(PLAIT_CUDA_CALL(primary_, cuEventElapsedTime, &millis,
                                    static_cast<const EventTimestamp&>(other).event_, event_));
    return std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double, std::milli>(millis));
  }

 private:
  PrimaryContext& primary_;
  const CUevent event_;
};

}  // namespace

CudaContext::CudaContext(std::shared_ptr<PrimaryContext> primary, DeviceProperties properties,
                         std::string target)
    : GpuContext(primary->place()),
      primary_(std::move(primary)),
      properties_(std::move(properties)),
      streams_(*primary_),
      events_(*primary_),
      kernels_(std::move(target)) {
  const size_t cap = properties_.description.memory_bytes;
  for (MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kPinned}) {
    SetAllocator(kind, std::make_shared<PooledAllocator>(
                           std::make_shared<DriverAllocator>(primary_, kind), cap));
    SetCap(kind, cap);
  }
  SetAllocator(MemoryKind::kHost, CreateHeapAllocator());
}

absl::StatusOr<std::unique_ptr<Event>> CudaContext::MarkNativeStream(void* stream) {
  ASSIGN_OR_RETURN(std::unique_ptr<Event> event, events_.Take());
  RETURN_IF_ERROR(static_cast<CudaEvent&>(*event).RecordOn(static_cast<CUstream>(stream)));
  return event;
}

absl::StatusOr<std::unique_ptr<Timestamp>> CudaContext::Stamp(Stream& stream) {
  CUevent event = nullptr;
  RETURN_IF_ERROR(PLAIT_CUDA_CALL(*primary_, cuEventCreate, &event, CU_EVENT_DEFAULT));
  auto stamp = std::make_unique<EventTimestamp>(*primary_, event);
  RETURN_IF_ERROR(
      PLAIT_CUDA_CALL(*primary_, cuEventRecord, event, CudaStream::From(stream).handle()));
  return stamp;
}

// Any stream can wait for an event of any device, and copy to and from its memory.
bool CudaContext::IsPeer(const DeviceContext& other) const {
  return dynamic_cast<const CudaContext*>(&other) != nullptr;
}

absl::StatusOr<std::shared_ptr<const GpuFunction>> CudaContext::Compile(const std::string& source) {
  RETURN_IF_ERROR(primary_->status());
  return kernels_.Get(
      source,
      [&]() -> absl::StatusOr<std::string> {
        absl::StatusOr<std::string> cubin = CompileToCubin(source, architecture());
        RETURN_IF_ERROR(Within(place().ToString(), cubin.status()));
        return cubin;
      },
      [&](const std::string& cubin) { return LoadFunction(primary_, cubin, architecture()); });
}

}  // namespace plait::cuda
