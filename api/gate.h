// Counts the calls that are inside an object, so that its destructor can wait for them.

#ifndef PLAIT_API_GATE_H_
#define PLAIT_API_GATE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"

namespace plait {

// Thread-safe. While it is open, passing costs two atomic operations.
class Gate {
 public:
  struct Leave {
    void operator()(Gate* gate) const {
      if (gate->inside_.fetch_sub(1) == kClosed + 1) gate->SayEmpty();
    }
  };
  using Pass = std::unique_ptr<Gate, Leave>;

  static absl::Status Refusal() { return absl::CancelledError("the session is being destroyed"); }

  absl::StatusOr<Pass> Enter() {
    uint64_t inside = inside_.load(std::memory_order_relaxed);
    do {
      if (inside >= kClosed) return Refusal();
    } while (!inside_.compare_exchange_weak(inside, inside + 1));
    return Pass(this);
  }

  void Close() {
    if (inside_.fetch_or(kClosed) == 0) SayEmpty();
  }

  // After `Close`. Once it returns, the gate may be destroyed.
  void AwaitEmpty() {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return empty_; });
  }

 private:
  static constexpr uint64_t kClosed = uint64_t{1} << 63;

  void SayEmpty() {
    const std::scoped_lock lock(mutex_);
    empty_ = true;
    emptied_.notify_all();
  }

  std::atomic<uint64_t> inside_ = 0;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool empty_ = false;
};

}  // namespace plait

#endif  // PLAIT_API_GATE_H_
