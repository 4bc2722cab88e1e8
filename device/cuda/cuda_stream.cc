#include "device/cuda/cuda_stream.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/cuda/cuda_event.h"
#include "device/error.h"

namespace plait::cuda {
namespace {

struct CudaCapture final : Capture {
  CudaCapture(std::shared_ptr<PrimaryContext> primary, CUgraphExec graph)
      : primary(std::move(primary)), graph(graph) {}
  CudaCapture(const CudaCapture&) = delete;
  CudaCapture& operator=(const CudaCapture&) = delete;
  // The driver lets a replay that is still queued finish.
  ~CudaCapture() override {
    primary->CleanUp([&] { primary->driver().cuGraphExecDestroy(graph); });
  }

  const std::shared_ptr<PrimaryContext> primary;
  const CUgraphExec graph;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> StreamSet::Create() {
  CUstream handle = nullptr;
  RETURN_IF_ERROR(PLAIT_CUDA_CALL(primary_, cuStreamCreate, &handle, CU_STREAM_NON_BLOCKING));
  auto stream = std::make_unique<CudaStream>(*this, handle);
  const std::scoped_lock lock(mutex_);  // Released before a failure destroys `stream`.
  if (factory_) {
    ASSIGN_OR_RETURN(stream->attachment_, factory_());
  }
  streams_.push_back(stream.get());
  return stream;
}

absl::Status StreamSet::Attach(Factory factory) {
  const std::scoped_lock lock(mutex_);
  for (CudaStream* stream : streams_) {
    if (stream->attachment_ != nullptr) continue;
    ASSIGN_OR_RETURN(stream->attachment_, factory());
  }
  factory_ = std::move(factory);
  return absl::OkStatus();
}

CudaStream::~CudaStream() {
  if (began_capture_) EndCapture().IgnoreError();
  Synchronize().IgnoreError();
  {
    const std::scoped_lock lock(set_.mutex_);
    std::erase(set_.streams_, this);
  }
  // The attachment may refer to the stream, so the stream goes second even if both are put off.
  attachment_ = nullptr;
  primary().CleanUpOutsideCapture(
      [destroy = primary().driver().cuStreamDestroy, handle = handle_] { destroy(handle); });
}

// The driver tells the direction from the addresses. Unlike cuMemcpyPeerAsync, this can be
// captured.
absl::Status CudaStream::Copy(Address to, Address from, size_t bytes) {
  if (bytes == 0) return primary().status();
  return PLAIT_CUDA_CALL(primary(), cuMemcpyAsync, ToDevicePointer(to), ToDevicePointer(from),
                         bytes, handle_);
}

absl::Status CudaStream::Record(Event& event) {
  return static_cast<CudaEvent&>(event).RecordOn(handle_);
}

absl::Status CudaStream::Wait(const Event& event) {
  return static_cast<const CudaEvent&>(event).HoldBack(primary(), handle_);
}

absl::Status CudaStream::Synchronize() {
  return PLAIT_CUDA_CALL(primary(), cuStreamSynchronize, handle_);
}

absl::Status CudaStream::BeginCapture() {
  primary().CaptureWillBegin();
  absl::Status status = PLAIT_CUDA_CALL(primary(), cuStreamBeginCapture, handle_,
                                        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (status.ok()) {
    began_capture_ = true;
  } else {
    primary().CaptureHasEnded();
  }
  return status;
}

absl::StatusOr<std::unique_ptr<Capture>> CudaStream::EndCapture() {
  if (!std::exchange(began_capture_, false)) {
    RETURN_IF_ERROR(primary().status());
    return absl::FailedPreconditionError(
        absl::StrCat(primary().place().ToString(), ": no capture began on this stream"));
  }
  // It is ended even on a lost device, or the thread would stay barred from many calls on others.
  const Driver& driver = primary().driver();
  CUgraph graph = nullptr;
  CUresult result = CUDA_ERROR_INVALID_CONTEXT;
  primary().CleanUp([&] { result = driver.cuStreamEndCapture(handle_, &graph); });
  primary().CaptureHasEnded();
  RETURN_IF_ERROR(primary().Check("cuStreamEndCapture", result));
  const absl::Cleanup destroy = [&] { primary().CleanUp([&] { driver.cuGraphDestroy(graph); }); };

  CUgraphExec executable = nullptr;
  RETURN_IF_ERROR(PLAIT_CUDA_CALL(primary(), cuGraphInstantiateWithFlags, &executable, graph, 0));
  return std::make_unique<CudaCapture>(primary().shared_from_this(), executable);
}

absl::Status CudaStream::Replay(const Capture& capture) {
  return PLAIT_CUDA_CALL(primary(), cuGraphLaunch, static_cast<const CudaCapture&>(capture).graph,
                         handle_);
}

}  // namespace plait::cuda
