// A CUDA stream, whose captures are CUDA graphs.

#ifndef PLAIT_DEVICE_CUDA_CUDA_STREAM_H_
#define PLAIT_DEVICE_CUDA_CUDA_STREAM_H_

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "device/cuda/primary_context.h"
#include "device/stream.h"

namespace plait::cuda {

class CudaStream;

// The streams of one context. Thread-safe. It outlives them.
class StreamSet {
 public:
  // Makes what a library needs one of for each stream.
  using Factory = std::function<absl::StatusOr<std::shared_ptr<void>>()>;

  explicit StreamSet(PrimaryContext& primary) : primary_(primary) {}

  absl::StatusOr<std::unique_ptr<Stream>> Create();

  // Gives each stream that has none an attachment, and likewise every later one. So none has to be
  // made while work is queued, which may be during a capture.
  absl::Status Attach(Factory factory);

 private:
  friend class CudaStream;

  PrimaryContext& primary_;
  std::mutex mutex_;
  std::vector<CudaStream*> streams_;
  Factory factory_;
};

class CudaStream final : public Stream {
 public:
  static const CudaStream& From(const Stream& stream) {
    return static_cast<const CudaStream&>(stream);
  }

  CudaStream(StreamSet& set, CUstream handle) : set_(set), handle_(handle) {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  CUstream handle() const { return handle_; }
  // Only once `StreamSet::Attach` has succeeded.
  void* attachment() const { return attachment_.get(); }

  absl::Status Copy(Address to, Address from, size_t bytes) override;
  absl::Status Record(Event& event) override;
  absl::Status Wait(const Event& event) override;
  absl::Status Synchronize() override;
  absl::Status BeginCapture() override;
  absl::StatusOr<std::unique_ptr<Capture>> EndCapture() override;
  absl::Status Replay(const Capture& capture) override;

 private:
  friend class StreamSet;

  PrimaryContext& primary() const { return set_.primary_; }

  StreamSet& set_;
  const CUstream handle_;
  std::shared_ptr<void> attachment_;
  bool began_capture_ = false;
};

}  // namespace plait::cuda

#endif  // PLAIT_DEVICE_CUDA_CUDA_STREAM_H_
