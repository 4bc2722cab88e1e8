#include "device/cuda/primary_context.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/error.h"

namespace plait::cuda {
namespace {

// After any of these, the context does no more work.
constexpr CUresult kStickyErrors[] = {
    CUDA_ERROR_ASSERT,
    CUDA_ERROR_CONTAINED,
    CUDA_ERROR_CONTEXT_IS_DESTROYED,
    CUDA_ERROR_DEINITIALIZED,
    CUDA_ERROR_ECC_UNCORRECTABLE,
    CUDA_ERROR_EXTERNAL_DEVICE,
    CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUDA_ERROR_ILLEGAL_ADDRESS,
    CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUDA_ERROR_INVALID_PC,
    CUDA_ERROR_LAUNCH_FAILED,
    CUDA_ERROR_LAUNCH_TIMEOUT,
    CUDA_ERROR_MISALIGNED_ADDRESS,
    CUDA_ERROR_MPS_CLIENT_TERMINATED,
    CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUDA_ERROR_TENSOR_MEMORY_LEAK,
};

absl::Status CallError(const Driver& driver, Place place, std::string_view function,
                       CUresult result) {
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(place.ToString(), ": ", function, " failed with ", driver.Describe(result))};
}

}  // namespace

absl::StatusOr<std::shared_ptr<PrimaryContext>> PrimaryContext::Retain(const Driver& driver,
                                                                       CUdevice device,
                                                                       Place place) {
  CUcontext context = nullptr;
  const CUresult result = driver.cuDevicePrimaryCtxRetain(&context, device);
  if (result != CUDA_SUCCESS) return CallError(driver, place, "cuDevicePrimaryCtxRetain", result);
  return std::make_shared<PrimaryContext>(driver, device, context, place);
}

PrimaryContext::~PrimaryContext() { driver_.cuDevicePrimaryCtxRelease(device_); }

absl::Status PrimaryContext::Check(std::string_view function, CUresult result) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  if (std::ranges::count(kStickyErrors, result) > 0) {
    std::call_once(losing_, [&] {
      loss_ = absl::UnavailableError(absl::StrCat(place_.ToString(), " is lost: ", function,
                                                  " reported ", driver_.Describe(result)));
      lost_ = true;
    });
  }
  RETURN_IF_ERROR(status());
  return CallError(driver_, place_, function, result);
}

CUresult PrimaryContext::WhileCurrent(absl::FunctionRef<void()> body) const {
  const CUresult result = driver_.cuCtxPushCurrent(context_);
  if (result != CUDA_SUCCESS) return result;
  // In the default mode, to allocate or to wait would fail whenever the host program captures on
  // another thread, and would break its capture too. Plait's streams have no part in that capture.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool relaxed = driver_.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
  const absl::Cleanup restore = [&] {
    if (relaxed) driver_.cuThreadExchangeStreamCaptureMode(&mode);
    CUcontext popped = nullptr;
    driver_.cuCtxPopCurrent(&popped);
  };
  body();
  return CUDA_SUCCESS;
}

absl::Status PrimaryContext::Run(absl::FunctionRef<absl::Status()> body) {
  absl::Status outcome = status();
  if (!outcome.ok()) return outcome;
  RETURN_IF_ERROR(Check("cuCtxPushCurrent", WhileCurrent([&] { outcome = body(); })));
  return outcome;
}

void PrimaryContext::CleanUp(absl::FunctionRef<void()> body) { WhileCurrent(body); }

void PrimaryContext::CleanUpOutsideCapture(std::function<void()> body) {
  const std::scoped_lock lock(capture_mutex_);
  if (open_captures_ == 0) {
    CleanUp(body);
  } else {
    put_off_.push_back(std::move(body));
  }
}

void PrimaryContext::CaptureWillBegin() {
  const std::scoped_lock lock(capture_mutex_);
  ++open_captures_;
}

void PrimaryContext::CaptureHasEnded() {
  const std::scoped_lock lock(capture_mutex_);
  if (--open_captures_ > 0) return;
  for (const std::function<void()>& body : std::exchange(put_off_, {})) CleanUp(body);
}

void PrimaryContext::TryPeerAccess(const PrimaryContext& peer) {
  int possible = 0;
  if (driver_.cuDeviceCanAccessPeer(&possible, device_, peer.device_) == CUDA_SUCCESS && possible) {
    // It may be enabled already, or have too many peers.
    PLAIT_CUDA_CALL(*this, cuCtxEnablePeerAccess, peer.context_, 0).IgnoreError();
  }
}

}  // namespace plait::cuda
