#include "device/comm/nccl_context.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "device/cuda/cuda_context.h"
#include "device/cuda/toolkit.h"
#include "device/error.h"

namespace plait {
namespace {

absl::Status CheckNccl(const NcclLibrary& nccl, int result) {
  if (result == 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("NCCL failed: ", nccl.get_error_string(result)));
}

// NCCL's kernels wait for the other ranks for ever. A watchdog aborts the communicator, which ends
// them, if the last collective is late or the network has failed.
class NcclContext final : public CommContext {
 public:
  NcclContext(const NcclLibrary& nccl, cuda::CudaContext& context, std::shared_ptr<HostComm> host)
      : nccl_(nccl), context_(context), host_(std::move(host)) {}

  ~NcclContext() override {
    watchdog_ = {};
    Abort();  // No collective is under way, and unlike destroying this waits for no other rank.
  }

  absl::Status Join(const NcclLibrary::UniqueId& id, int rank, int size) {
    RETURN_IF_ERROR(context_.primary()->Run(
        [&] { return CheckNccl(nccl_, nccl_.comm_init_rank(&comm_, size, id, rank)); }));
    ASSIGN_OR_RETURN(end_, context_.CreateEvent());
    watchdog_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
    return absl::OkStatus();
  }

  const char* library() const override { return "nccl"; }
  DeviceContext& device() override { return context_; }

  absl::Status Enqueue(const Collective& collective, Address to, Address from,
                       Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(health_);
    health_ = context_.primary()->Run([&] {
      return CheckNccl(nccl_, Call(collective, cuda::ToPointer(to), cuda::ToPointer(from),
                                   cuda::CudaStream::From(stream).handle()));
    });
    if (health_.ok()) health_ = stream.Record(*end_);
    if (!health_.ok()) Abort();
    pending_ = {collective, Clock::now()};
    changed_.notify_one();
    return health_;
  }

  absl::Status Health() const override {
    const std::scoped_lock lock(mutex_);
    return health_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  int Call(const Collective& collective, void* to, const void* from, void* stream) const {
    constexpr int kSum = 0;
    constexpr int kElements[] = {1, 4, 7, 8};  // ncclUint8, ncclInt64, ncclFloat32, ncclFloat64.
    const int element = kElements[static_cast<int>(collective.element)];
    const size_t count = collective.count;
    switch (collective.kind) {
      using enum Collective::Kind;
      case kAllReduce:
        return nccl_.all_reduce(from, to, count, element, kSum, comm_, stream);
      case kReduceScatter:
        return nccl_.reduce_scatter(from, to, count, element, kSum, comm_, stream);
      case kAllGather:
        return nccl_.all_gather(from, to, count, element, comm_, stream);
      case kBroadcast:
        break;
    }
    return nccl_.broadcast(from, to, count, element, collective.root, comm_, stream);
  }

  void Abort() {
    if (comm_ == nullptr) return;
    context_.primary()->CleanUp([&] { nccl_.comm_abort(std::exchange(comm_, nullptr)); });
  }

  // Whether the pending collective has finished.
  absl::StatusOr<bool> Look(const Collective& collective, Clock::time_point queued) const {
    int result = 0;
    RETURN_IF_ERROR(CheckNccl(nccl_, nccl_.comm_get_async_error(comm_, &result)));
    RETURN_IF_ERROR(CheckNccl(nccl_, result));
    ASSIGN_OR_RETURN(const bool finished, end_->IsReached());
    const double seconds = host_ ? host_->timeout_seconds() : Ranks::kDefaultTimeoutSeconds;
    if (finished || Clock::now() - queued < std::chrono::duration<double>(seconds)) return finished;
    return TimedOut(collective, seconds);
  }

  void Watch(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kPeriod(100);
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return pending_.has_value(); })) {
      changed_.wait_for(lock, stop, kPeriod, [] { return false; });
      if (stop.stop_requested() || !health_.ok() || !pending_) return;
      const absl::StatusOr<bool> finished = Look(pending_->first, pending_->second);
      if (finished.value_or(false)) pending_.reset();
      health_ = finished.status();
      if (!health_.ok()) return Abort();
    }
  }

  const NcclLibrary nccl_;
  cuda::CudaContext& context_;
  const std::shared_ptr<HostComm> host_;  // Whose time-out this shares.

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  NcclLibrary::Comm comm_ = nullptr;
  std::unique_ptr<Event> end_;  // Of the last collective.
  std::optional<std::pair<Collective, Clock::time_point>> pending_;
  absl::Status health_;
  std::jthread watchdog_;
};

}  // namespace

absl::StatusOr<NcclLibrary> NcclLibrary::Open() {
  ASSIGN_OR_RETURN(SharedLibrary library, cuda::OpenToolkitLibrary("libnccl.so.2"));
  NcclLibrary nccl{};
  library.Bind("ncclGetUniqueId", nccl.get_unique_id);
  library.Bind("ncclCommInitRank", nccl.comm_init_rank);
  library.Bind("ncclCommAbort", nccl.comm_abort);
  library.Bind("ncclCommGetAsyncError", nccl.comm_get_async_error);
  library.Bind("ncclGetErrorString", nccl.get_error_string);
  library.Bind("ncclAllReduce", nccl.all_reduce);
  library.Bind("ncclReduceScatter", nccl.reduce_scatter);
  library.Bind("ncclAllGather", nccl.all_gather);
  library.Bind("ncclBroadcast", nccl.broadcast);
  RETURN_IF_ERROR(library.status());
  return nccl;
}

absl::StatusOr<std::shared_ptr<CommContext>> JoinNccl(Ranks& ranks, DeviceContext& context,
                                                      const absl::StatusOr<NcclLibrary>& library) {
  const auto turn = ranks.TakeTurn();
  auto* gpu = dynamic_cast<cuda::CudaContext*>(&context);
  NcclLibrary::UniqueId id = {};
  absl::Status ready = gpu != nullptr ? library.status() : Invalid("NCCL needs a CUDA device");
  if (ready.ok() && ranks.rank() == 0) ready = CheckNccl(*library, library->get_unique_id(&id));
  RETURN_IF_ERROR(ranks.Agree("starting NCCL", ready));
  RETURN_IF_ERROR(ranks.Broadcast(&id, sizeof id));
  auto joined = std::make_shared<NcclContext>(*library, *gpu, ranks.comm());
  RETURN_IF_ERROR(ranks.Agree("joining NCCL", joined->Join(id, ranks.rank(), ranks.size())));
  return joined;
}

}  // namespace plait
