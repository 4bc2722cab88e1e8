// The variables that a program keeps from run to run, which all of its entries share.

#ifndef PLAIT_EXECUTOR_STATE_H_
#define PLAIT_EXECUTOR_STATE_H_

#include <cstdint>
#include <deque>
#include <mutex>
#include <shared_mutex>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/device_context.h"
#include "formats/program.h"
#include "ops/op_context.h"

namespace plait {

// Thread-safe. A variable keeps its address for life.
//
// Runs that write go one at a time, and exclude readers only while they commit. A commit waits for
// the readers that are under way, and goes ahead of any that come after it.
class State {
 public:
  using ReadLease = std::shared_lock<std::shared_mutex>;
  using WriteLease = std::unique_lock<std::mutex>;

  // Adds the next variable, on `context`'s device. All are added before any is used.
  absl::Status Add(const StateVariable& variable, DeviceContext& context);

  // While either lease is held, nobody else changes any value.
  ReadLease LeaseToRead() const;
  WriteLease LeaseToWrite() { return WriteLease(writer_); }

  const StateValue& variable(int slot) const { return values_[slot]; }
  const Tensor& value(int slot) const { return values_[slot].tensor; }

  // Under either lease. It is an error for good once a commit has failed.
  const absl::Status& health() const { return health_; }

  // Within a commit, with how it went. Only the fault of a device can stop one part of the way.
  void Conclude(const absl::Status& outcome);

  // Calls `write`, which changes the values in `slots`, while nobody reads.
  template <typename Write>
  absl::Status Commit(const WriteLease& /*held*/, absl::Span<const int> slots, Write write) {
    const std::scoped_lock no_new_readers(turnstile_);
    const std::scoped_lock no_readers(readers_);
    for (int slot : slots) ++values_[slot].version;
    return write();
  }

 private:
  std::deque<StateValue> values_;
  absl::Status health_;
  std::mutex writer_;
  mutable std::mutex turnstile_;
  mutable std::shared_mutex readers_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_STATE_H_
