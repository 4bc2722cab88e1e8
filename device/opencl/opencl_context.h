// A context on one OpenCL device. A buffer's handle is its `cl_mem`.

#ifndef PLAIT_DEVICE_OPENCL_OPENCL_CONTEXT_H_
#define PLAIT_DEVICE_OPENCL_OPENCL_CONTEXT_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "device/device_clock.h"
#include "device/gpu_context.h"
#include "device/kernel_cache.h"
#include "device/opencl/opencl_api.h"
#include "device/opencl/opencl_device.h"

namespace plait::opencl {

class Context final : public GpuContext, public DeviceClock {
 public:
  // Both arguments live as long as the process.
  static absl::StatusOr<std::shared_ptr<Context>> Create(const DeviceInfo& device,
                                                         cl_context shared);

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;
  bool IsPeer(const DeviceContext& other) const override;
  void* native_handle() const override { return handle_; }
  absl::StatusOr<std::unique_ptr<Event>> MarkNativeStream(void* stream) override;
  GpuLimits limits() const override { return device_.limits; }
  absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(const std::string& source) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateTimedStream() override;
  absl::StatusOr<std::unique_ptr<Timestamp>> Stamp(Stream& stream) override;

  const DeviceInfo& device() const { return device_; }
  cl_context handle() const { return handle_; }

  absl::Status Health() const override;

  // The status for the `code` that `call` returned. One that shows the device to be unusable loses
  // it.
  absl::Status Check(cl_int code, std::string_view call);

  // Marks the device lost, unless it is already, and returns the first cause.
  absl::Status Lose(cl_int code, std::string_view call);

 private:
  Context(const DeviceInfo& device, cl_context shared);

  absl::StatusOr<Owned<cl_command_queue>> CreateQueue(cl_command_queue_properties properties = 0);

  const DeviceInfo& device_;
  cl_context handle_;
  KernelCache kernels_;

  std::once_flag losing_;
  absl::Status cause_;  // Written once, before `lost_` is set.
  std::atomic<bool> lost_ = false;
};

}  // namespace plait::opencl

#endif  // PLAIT_DEVICE_OPENCL_OPENCL_CONTEXT_H_
