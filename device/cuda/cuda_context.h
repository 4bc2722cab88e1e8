// One user's access to a CUDA device.

#ifndef PLAIT_DEVICE_CUDA_CUDA_CONTEXT_H_
#define PLAIT_DEVICE_CUDA_CUDA_CONTEXT_H_

#include <memory>
#include <string>

#include "device/cuda/cuda_event.h"
#include "device/cuda/cuda_stream.h"
#include "device/cuda/primary_context.h"
#include "device/device_clock.h"
#include "device/gpu_context.h"
#include "device/kernel_cache.h"

namespace plait::cuda {

struct DeviceProperties {
  CUdevice device = 0;
  int architecture = 0;  // 90 for sm_90.
  GpuLimits limits;
  DeviceDescription description;
};

// It outlives its streams and events.
class CudaContext final : public GpuContext, public DeviceClock {
 public:
  // `target` is the `CubinTarget` of the device.
  CudaContext(std::shared_ptr<PrimaryContext> primary, DeviceProperties properties,
              std::string target);

  const std::shared_ptr<PrimaryContext>& primary() const { return primary_; }
  int architecture() const { return properties_.architecture; }
  StreamSet& streams() { return streams_; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override { return streams_.Create(); }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override { return events_.Take(); }
  void* native_handle() const override { return primary_->handle(); }
  absl::StatusOr<std::unique_ptr<Event>> MarkNativeStream(void* stream) override;
  absl::Status Health() const override { return primary_->status(); }
  bool IsPeer(const DeviceContext& other) const override;
  bool CanCapture() const override { return true; }
  GpuLimits limits() const override { return properties_.limits; }
  absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(const std::string& source) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateTimedStream() override { return CreateStream(); }
  absl::StatusOr<std::unique_ptr<Timestamp>> Stamp(Stream& stream) override;

 private:
  const std::shared_ptr<PrimaryContext> primary_;
  const DeviceProperties properties_;
  StreamSet streams_;
  EventPool events_;
  KernelCache kernels_;
};

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_CUDA_CONTEXT_H_
