// Counts the calls that are inside a session, so that its destructor and a fork can wait for them.

#ifndef PLAIT_API_GATE_H_
#define PLAIT_API_GATE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "device/fork.h"

namespace plait {

// Thread-safe. While it is open, passing costs two atomic operations.
//
// A fork holds new calls back, and waits for those inside. If one is still there, what it had
// locked or half written would stay so in the child, where the gate is therefore *stranded*: it
// refuses every call, and nothing behind it may be touched, even to destroy it.
class Gate final : private ForkListener {
 public:
  struct Leave {
    void operator()(Gate* gate) const {
      if ((gate->inside_.fetch_sub(1) & ~kForking) == kClosed + 1) gate->SayEmpty();
    }
  };
  using Pass = std::unique_ptr<Gate, Leave>;

  static absl::Status Refusal() { return absl::CancelledError("the session is being destroyed"); }

  // It is stranded in every child, for the sake of `what`, as `LeftInParent` takes that. No call
  // has entered yet.
  void KeepFromChildren(std::string what);
  bool stranded() const { return (inside_.load() & kStranded) != 0; }

  absl::StatusOr<Pass> Enter() {
    uint64_t inside = inside_.load(std::memory_order_relaxed);
    do {
      if (inside >= kForking) [[unlikely]]
        return EnterSlowly();
    } while (!inside_.compare_exchange_weak(inside, inside + 1));
    return Pass(this);
  }

  void Close();
  // After `Close`. Once it returns, the gate may be destroyed.
  void AwaitEmpty();

 private:
  // Flags, above the count of calls.
  static constexpr uint64_t kClosed = uint64_t{1} << 63;
  static constexpr uint64_t kStranded = uint64_t{1} << 62;
  static constexpr uint64_t kForking = uint64_t{1} << 61;

  absl::StatusOr<Pass> EnterSlowly();
  void SayEmpty();

  bool ComeToRest() override;
  void ResumeInParent() override;
  void ResumeInChild() override;

  std::atomic<uint64_t> inside_ = 0;
  std::mutex mutex_;
  std::condition_variable emptied_;
  bool empty_ = false;
  std::atomic<bool> kept_from_children_ = false;
  std::string kept_for_;
  Registration registration_{*this};
};

}  // namespace plait

#endif  // PLAIT_API_GATE_H_
