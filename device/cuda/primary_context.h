// A device's primary context, which Plait shares with every other user of CUDA in the process. Each
// call of the driver or of a library on that device goes through it.

#ifndef PLAIT_DEVICE_CUDA_PRIMARY_CONTEXT_H_
#define PLAIT_DEVICE_CUDA_PRIMARY_CONTEXT_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "device/buffer.h"
#include "device/cuda/driver.h"

// Calls a function of the driver in `primary`, and gives its status.
#define PLAIT_CUDA_CALL(primary, function, ...) \
  (primary).Run(                                \
      [&] { return (primary).Check(#function, (primary).driver().function(__VA_ARGS__)); })

namespace plait::cuda {

// Addresses are unified: the host and every device have ranges of their own in one space.
inline void* ToPointer(Address address) {
  return address.handle == nullptr ? nullptr : static_cast<char*>(address.handle) + address.offset;
}
inline CUdeviceptr ToDevicePointer(Address address) {
  return reinterpret_cast<CUdeviceptr>(ToPointer(address));
}

// Thread-safe.
class PrimaryContext : public std::enable_shared_from_this<PrimaryContext> {
 public:
  static absl::StatusOr<std::shared_ptr<PrimaryContext>> Retain(const Driver& driver,
                                                                CUdevice device, Place place);
  PrimaryContext(const Driver& driver, CUdevice device, CUcontext context, Place place)
      : driver_(driver), device_(device), context_(context), place_(place) {}
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  const Driver& driver() const { return driver_; }
  CUcontext handle() const { return context_; }
  Place place() const { return place_; }

  // The first cause, once the device is lost.
  absl::Status status() const { return lost_.load() ? loss_ : absl::OkStatus(); }

  // Turns what the driver's `function` returned into a status, and notes a loss.
  absl::Status Check(std::string_view function, CUresult result);

  // Calls `body` with this context current, unless the device is lost. The thread is left as it
  // was.
  absl::Status Run(absl::FunctionRef<absl::Status()> body);

  // Likewise to end or destroy something, so even if the device is lost.
  void CleanUp(absl::FunctionRef<void()> body);

  // As `CleanUp`, for a call that may synchronise the whole device, such as freeing memory. That
  // would break a capture on any thread, so it is put off while one is open.
  void CleanUpOutsideCapture(std::function<void()> body);
  void CaptureWillBegin();
  void CaptureHasEnded();

  // Lets copies to and from the memory of `peer` go directly where the hardware can. Otherwise the
  // driver takes them through the host.
  void TryPeerAccess(const PrimaryContext& peer);

 private:
  // Calls `body` only if it succeeds.
  CUresult WhileCurrent(absl::FunctionRef<void()> body) const;

  const Driver driver_;
  const CUdevice device_;
  const CUcontext context_;
  const Place place_;

  std::once_flag losing_;
  absl::Status loss_;  // Written once, before `lost_`.
  std::atomic<bool> lost_ = false;

  std::mutex capture_mutex_;
  int open_captures_ = 0;
  std::vector<std::function<void()>> put_off_;
};

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_PRIMARY_CONTEXT_H_
