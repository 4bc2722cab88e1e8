// Devices for tests, which keep the contracts of device/stream.h and grant nothing more.
//
// Queued work runs only when the host waits for it, and as far out of order as its events allow.
// Device memory cannot be read through its handles, starts as poison and ends as poison. Any call
// can be made to fail.

#ifndef PLAIT_DEVICE_ADVERSARY_ADVERSARY_H_
#define PLAIT_DEVICE_ADVERSARY_ADVERSARY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "device/adversary/lazy_work.h"
#include "device/device_context.h"

namespace plait {

// What the devices of one test share. Thread-safe.
class Adversary : public std::enable_shared_from_this<Adversary> {
 public:
  enum class Failure : uint8_t {
    kOnce,  // That one call is refused.
    kLoss,  // Its device is lost.
  };

  struct Tally {
    std::vector<std::string> violations;  // Of the contracts, by the caller.
    int64_t waits = 0;
    int64_t replays = 0;
    int64_t pageable_copies = 0;
    int64_t queued = 0;       // Pieces of work that have not run.
    int64_t allocations = 0;  // That are live.
    std::set<std::thread::id> blocked_threads;
  };

  // Contexts of the same kind are peers. A native stream is the address of a `Stream`.
  std::shared_ptr<DeviceContext> Open(Place place, bool can_capture = true);

  // Makes a call fail: the one that allocates, creates or queues something after `calls` others
  // have.
  void FailAfter(int64_t calls, Failure failure);
  bool has_failed() const;

  Tally tally() const;

  // Queues `kernel` on a stream of one of these devices. It may call `Resolve` and `Violate`.
  absl::Status Launch(Stream& stream, std::function<void()> kernel);

  // The host's address for `bytes` of live memory. For any other it notes a violation, and gives
  // null.
  void* Resolve(Address address, int64_t bytes);
  void Violate(std::string what);

 private:
  class Context;
  class Memory;
  class LazyEvent;
  class LazyStream;

  bool IsLive(Address address, int64_t bytes) const;
  // Counts a call that can fail.
  absl::Status Admit(Place place);
  absl::Status Block(Place place, const LazyWork::Ref& work);

  mutable std::recursive_mutex mutex_;
  Tally tally_;
  std::map<uintptr_t, size_t> live_;  // Device memory and pinned memory, by host address.
  std::map<Place, absl::Status> lost_;
  int64_t calls_to_failure_ = -1;
  Failure failure_ = Failure::kOnce;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_ADVERSARY_ADVERSARY_H_
