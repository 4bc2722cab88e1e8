#include "device/comm/host_comm.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "device/error.h"

namespace plait {
namespace {

using Clock = Trace::Clock;
using std::chrono::microseconds;

// A poll that finds nothing to do is much shorter than this.
constexpr microseconds kWorkingPoll(3);

// A longer all-reduce or broadcast goes in pieces of this size, which stay in the cache.
constexpr int64_t kPieceBytes = 4 << 20;

char* PointerTo(Address address) { return static_cast<char*>(address.handle) + address.offset; }

}  // namespace

class HostComm::Mark final : public Event {
 public:
  explicit Mark(HostComm& comm) : comm_(comm) {}

  void Set() { count_ = comm_.queued_; }

  absl::StatusOr<bool> IsReached() const override {
    RETURN_IF_ERROR(comm_.Health());
    return comm_.finished_ >= count_;
  }
  absl::Status Synchronize() const override { return comm_.Await(count_); }

 private:
  HostComm& comm_;
  int64_t count_ = 0;
};

class HostComm::Queue final : public Stream {
 public:
  explicit Queue(HostComm& comm) : comm_(comm), end_(comm) {}
  ~Queue() override { end_.Synchronize().IgnoreError(); }

  void NoteWork() { end_.Set(); }

  absl::Status Copy(Address /*to*/, Address /*from*/, size_t /*bytes*/) override {
    return Unsupported("a stream of collectives makes no copies");
  }
  absl::Status Record(Event& event) override {
    static_cast<Mark&>(event).Set();
    return comm_.Health();
  }
  absl::Status Wait(const Event& /*event*/) override { return comm_.Health(); }
  absl::Status Synchronize() override { return end_.Synchronize(); }

 private:
  HostComm& comm_;
  Mark end_;
};

HostComm::HostComm(std::unique_ptr<Transport> transport, double timeout_seconds)
    : DeviceContext(Place()),
      transport_(std::move(transport)),
      timeout_seconds_(timeout_seconds),
      background_([this](const std::stop_token& stop) { PollInTheBackground(stop); }) {}

absl::StatusOr<std::unique_ptr<Stream>> HostComm::CreateStream() {
  return std::make_unique<Queue>(*this);
}

absl::StatusOr<std::unique_ptr<Event>> HostComm::CreateEvent() {
  return std::make_unique<Mark>(*this);
}

void HostComm::TraceTo(std::weak_ptr<Trace> trace) {
  const std::scoped_lock lock(mutex_);
  trace_ = std::move(trace);
}

absl::Status HostComm::Health() const {
  if (birthplace_.inherited()) return LeftInParent("MPI");
  const std::scoped_lock lock(mutex_);
  return health_;
}

void HostComm::Lose(const absl::Status& cause) {
  const std::scoped_lock lock(polling_, mutex_);
  if (health_.ok()) transport_->Abandon();
  health_.Update(cause);
}

void HostComm::Push(Item item) {
  Collective& rest = item.collective;
  const bool divisible =
      rest.kind == Collective::Kind::kAllReduce || rest.kind == Collective::Kind::kBroadcast;
  const int64_t most = divisible ? kPieceBytes / rest.element_bytes() : rest.count;
  for (; rest.count > 0; rest.count -= most) {
    Collective& piece = items_.emplace_back(item).collective;
    piece.count = std::min(piece.count, most);
    item.to += piece.count * piece.element_bytes();
    item.from += piece.count * piece.element_bytes();
    ++queued_;
  }
}

absl::Status HostComm::Enqueue(const Collective& collective, Address to, Address from,
                               Stream& stream) {
  {
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(health_);
    Push({collective, PointerTo(to), PointerTo(from), trace_});
  }
  static_cast<Queue&>(stream).NoteWork();
  changed_.notify_one();
  return absl::OkStatus();
}

absl::Status HostComm::Run(const Collective& collective, void* to, const void* from) {
  RETURN_IF_ERROR(Health());
  {
    const std::scoped_lock lock(mutex_);
    Push({collective, static_cast<char*>(to), static_cast<const char*>(from)});
  }
  return Await(queued_);
}

// It spins while the others are near, and then sleeps for a small part of the time spent so far.
absl::Status HostComm::Await(int64_t count) {
  constexpr microseconds kSpin(1000), kLongestPause(2000);
  if (finished_ >= count) return Health();
  std::unique_lock lock(mutex_);
  ++waiters_;
  for (Clock::time_point moved = Clock::now(); finished_ < count && health_.ok(); lock.lock()) {
    lock.unlock();
    if (Advance()) {
      moved = Clock::now();
    } else if (const Clock::duration idle = Clock::now() - moved; idle > kSpin) {
      std::this_thread::sleep_for(std::min<Clock::duration>(idle / 32, kLongestPause));
    } else {
      std::this_thread::yield();
    }
  }
  if (--waiters_ == 0 && !items_.empty()) changed_.notify_one();
  return health_;
}

bool HostComm::Advance() {
  const std::scoped_lock polling(polling_);
  std::unique_lock lock(mutex_);
  if (items_.empty() || !health_.ok()) return false;
  const Item& item = items_.front();  // Only the holder of `polling_` removes one.
  lock.unlock();

  const Clock::time_point before = Clock::now();
  const auto poll = [&]() -> absl::StatusOr<bool> {
    if (!started_) {
      started_ = before;
      RETURN_IF_ERROR(transport_->Start(item.collective, item.to, item.from));
    }
    ASSIGN_OR_RETURN(const bool finished, transport_->Poll());
    if (finished || before - *started_ < std::chrono::duration<double>(timeout_seconds_)) {
      return finished;
    }
    return TimedOut(item.collective, timeout_seconds_);
  };
  const absl::StatusOr<bool> finished = poll();
  const Clock::time_point after = Clock::now();
  if (!finished.value_or(true)) return after - before > kWorkingPoll;

  if (const std::shared_ptr<Trace> trace = item.trace.lock()) {
    trace->Add({{"collectives", item.collective.ToString(), "", started_.value_or(before), after}});
  }
  started_.reset();
  lock.lock();
  if (!finished.ok()) {
    transport_->Abandon();
    health_ = finished.status();
    return false;
  }
  items_.pop_front();
  ++finished_;
  return true;
}

void HostComm::PollInTheBackground(const std::stop_token& stop) {
  constexpr microseconds kPause(100);
  std::unique_lock lock(mutex_);
  const auto needed = [&] { return !items_.empty() && waiters_ == 0 && health_.ok(); };
  while (changed_.wait(lock, stop, needed) && !stop.stop_requested()) {
    lock.unlock();
    if (!Advance()) std::this_thread::sleep_for(kPause);
    lock.lock();
  }
}

}  // namespace plait
