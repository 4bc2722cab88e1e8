#include "device/comm/mpi_transport.h"

#include <unistd.h>

#include <atomic>
#include <future>
#include <limits>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "device/comm/mpi_library.h"
#include "device/error.h"

namespace plait {
namespace {

using Handle = MpiLibrary::Handle;

// MPI_Init cannot be given a time-out, so it is called on a thread that can be left behind. That
// thread has to call MPI_Finalize too.
struct Lifecycle {
  static Lifecycle& Get() {
    static absl::NoDestructor<Lifecycle> lifecycle;
    return *lifecycle;
  }

  std::promise<absl::StatusOr<std::unique_ptr<Transport>>> opened;
  std::promise<void> close, closed;
  std::atomic<pid_t> closer = 0;  // The process that is to finalise, and so not a child of it.
};

class MpiTransport final : public Transport {
 public:
  static absl::StatusOr<std::unique_ptr<Transport>> Create(const MpiLibrary& mpi) {
    auto transport = std::make_unique<MpiTransport>(mpi);
    RETURN_IF_ERROR(mpi.Check(mpi.comm_dup(mpi.world, &transport->comm_)));
    RETURN_IF_ERROR(mpi.Check(mpi.comm_set_errhandler(transport->comm_, mpi.errors_return)));
    RETURN_IF_ERROR(mpi.Check(mpi.comm_rank(transport->comm_, &transport->rank_)));
    RETURN_IF_ERROR(mpi.Check(mpi.comm_size(transport->comm_, &transport->size_)));
    if (LaunchedRanks() == 0 || LaunchedRanks() == transport->size_) return transport;
    return absl::UnavailableError(absl::StrCat(
        "the launcher started ", LaunchedRanks(), " ranks, but MPI sees ", transport->size_,
        "; set PLAIT_MPI_LIBRARY to the MPI library that goes with the launcher"));
  }

  explicit MpiTransport(const MpiLibrary& mpi) : mpi_(mpi) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  absl::Status Start(const Collective& collective, void* to, const void* from) override {
    if (int over = 0; mpi_.finalized(&over) != 0 || over != 0) {
      return absl::FailedPreconditionError("MPI has been finalised");
    }
    if (collective.count > std::numeric_limits<int>::max()) {
      return Unsupported("an ", collective.ToString(), " is past MPI's limit of 2^31 - 1");
    }
    const int count = static_cast<int>(collective.count);
    const Handle element = mpi_.elements[static_cast<int>(collective.element)];
    const Handle source = from == to ? mpi_.in_place : reinterpret_cast<Handle>(from);
    request_ = 0;
    switch (collective.kind) {
      using enum Collective::Kind;
      case kAllReduce:
        return mpi_.Check(mpi_.iallreduce(source, to, count, element, mpi_.sum, comm_, &request_));
      case kReduceScatter:
        return mpi_.Check(
            mpi_.ireduce_scatter_block(source, to, count, element, mpi_.sum, comm_, &request_));
      case kAllGather:
        return mpi_.Check(
            mpi_.iallgather(source, count, element, to, count, element, comm_, &request_));
      case kBroadcast:
        break;
    }
    return mpi_.Check(mpi_.ibcast(to, count, element, collective.root, comm_, &request_));
  }

  absl::StatusOr<bool> Poll() override {
    int finished = 0;
    RETURN_IF_ERROR(mpi_.Check(mpi_.test(&request_, &finished, mpi_.ignore_status)));
    return finished != 0;
  }

  // A collective cannot be cancelled, and finalising would wait for it.
  void Abandon() override { Lifecycle::Get().closer = 0; }

 private:
  const MpiLibrary mpi_;
  Handle comm_ = 0;
  Handle request_ = 0;
  int rank_ = 0;
  int size_ = 0;
};

// Sets `ours` if it is this call that initialises MPI.
absl::Status Initialize(const MpiLibrary& mpi, bool& ours) {
  constexpr int kThreadSerialized = 2;
  int already = 0, over = 0, level = 0;
  RETURN_IF_ERROR(mpi.Check(mpi.initialized(&already)));
  RETURN_IF_ERROR(mpi.Check(mpi.finalized(&over)));
  if (over != 0) return absl::FailedPreconditionError("MPI has been finalised");
  RETURN_IF_ERROR(mpi.Check(already != 0
                                ? mpi.query_thread(&level)
                                : mpi.init_thread(nullptr, nullptr, kThreadSerialized, &level)));
  ours = already == 0;
  if (level >= kThreadSerialized) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "MPI must be initialised by MPI_Init_thread, with MPI_THREAD_SERIALIZED or above");
}

void RunLifecycle(const MpiLibrary& mpi) {
  Lifecycle& lifecycle = Lifecycle::Get();
  bool ours = false;
  const absl::Status status = Initialize(mpi, ours);
  auto transport = status.ok() ? MpiTransport::Create(mpi) : status;
  ours = ours && transport.ok();
  if (ours) lifecycle.closer = getpid();
  lifecycle.opened.set_value(std::move(transport));
  if (!ours) return;
  lifecycle.close.get_future().wait();
  if (int over = 0; mpi.finalized(&over) == 0 && over == 0) mpi.finalize();
  lifecycle.closed.set_value();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> OpenMpiTransport(double timeout_seconds) {
  ASSIGN_OR_RETURN(const MpiLibrary mpi, MpiLibrary::Open());
  auto opened = Lifecycle::Get().opened.get_future();
  std::thread(RunLifecycle, mpi).detach();
  if (opened.wait_for(std::chrono::duration<double>(timeout_seconds)) ==
      std::future_status::ready) {
    return opened.get();
  }
  return absl::UnavailableError(
      absl::StrCat("another rank has died or stalled: it did not join within the time-out of ",
                   timeout_seconds, " s"));
}

bool IsMpiToBeClosed() { return Lifecycle::Get().closer == getpid(); }

void CloseMpi() {
  Lifecycle& lifecycle = Lifecycle::Get();
  if (lifecycle.closer.exchange(0) != getpid()) return;
  lifecycle.close.set_value();
  lifecycle.closed.get_future().wait();
}

}  // namespace plait
