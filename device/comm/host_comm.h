// Collectives on host memory, which go on in the background while the host computes.

#ifndef PLAIT_DEVICE_COMM_HOST_COMM_H_
#define PLAIT_DEVICE_COMM_HOST_COMM_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "device/comm/comm_context.h"
#include "device/fork.h"
#include "device/trace.h"

namespace plait {

// What moves the bytes. One thread uses it at a time, for one collective at a time.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual absl::Status Start(const Collective& collective, void* to, const void* from) = 0;
  // Does what can be done without waiting, and says whether the collective has finished.
  virtual absl::StatusOr<bool> Poll() = 0;
  // The collective will not be polled again, and no other will be started.
  virtual void Abandon() {}
};

// MPI moves data only while it is being called. So a thread that waits for a collective does the
// polling, and while none does, a thread of this context's own polls, with pauses. All of its
// streams share one queue. To the child of a fork it is lost.
class HostComm final : public CommContext, private DeviceContext {
 public:
  HostComm(std::unique_ptr<Transport> transport, double timeout_seconds);

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }

  double timeout_seconds() const { return timeout_seconds_; }
  void set_timeout_seconds(double seconds) { timeout_seconds_ = seconds; }

  // Where the collectives of streams are noted down, for as long as it lives.
  void TraceTo(std::weak_ptr<Trace> trace);

  // Runs a collective on this thread, after those that are queued.
  absl::Status Run(const Collective& collective, void* to, const void* from);

  // Loses the context, unless it is lost already.
  void Lose(const absl::Status& cause);

  const char* library() const override { return "mpi"; }
  DeviceContext& device() override { return *this; }
  absl::Status Enqueue(const Collective& collective, Address to, Address from,
                       Stream& stream) override;
  absl::Status Health() const override;

 private:
  class Mark;
  class Queue;

  struct Item {
    Collective collective;
    char* to;
    const char* from;
    std::weak_ptr<Trace> trace;
  };

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;

  void Push(Item item);
  // Until the first `count` items have finished.
  absl::Status Await(int64_t count);
  // Polls once. Returns whether that moved anything.
  bool Advance();
  void PollInTheBackground(const std::stop_token& stop);

  const std::unique_ptr<Transport> transport_;
  std::atomic<double> timeout_seconds_;
  std::atomic<int64_t> queued_ = 0;
  std::atomic<int64_t> finished_ = 0;

  mutable std::mutex mutex_;  // For these five.
  std::condition_variable_any changed_;
  std::deque<Item> items_;
  int waiters_ = 0;
  absl::Status health_;
  std::weak_ptr<Trace> trace_;

  std::mutex polling_;  // For the transport, and for when the first item was started, if it was.
  std::optional<Trace::Clock::time_point> started_;

  const Birthplace birthplace_;
  std::jthread background_;  // Last, so that it is stopped first.
};

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_HOST_COMM_H_
