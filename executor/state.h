// The variables that a program keeps from run to run, which all of its entries share.

#ifndef PLAIT_EXECUTOR_STATE_H_
#define PLAIT_EXECUTOR_STATE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/device_context.h"
#include "formats/program.h"

namespace plait {

// Thread-safe. A variable keeps its address for life.
//
// Runs that write go one at a time, and exclude readers only while they commit. A commit waits for
// the readers that are under way, and goes ahead of any that come after it.
class State {
 public:
  using ReadLease = std::shared_lock<std::shared_mutex>;
  using WriteLease = std::unique_lock<std::mutex>;

  static absl::StatusOr<std::unique_ptr<State>> Create(absl::Span<const StateVariable> variables,
                                                       DeviceContext& context);

  // While either lease is held, nobody else changes any value.
  ReadLease LeaseToRead() const;
  WriteLease LeaseToWrite() { return WriteLease(writer_); }

  const Tensor& value(int slot) const { return values_[slot]; }

  // Calls `write`, which changes values and cannot fail, while nobody reads.
  template <typename Write>
  void Commit(const WriteLease& /*held*/, Write write) {
    const std::scoped_lock no_new_readers(turnstile_);
    const std::scoped_lock no_readers(readers_);
    write();
  }

 private:
  State() = default;

  std::vector<Tensor> values_;
  std::mutex writer_;
  mutable std::mutex turnstile_;
  mutable std::shared_mutex readers_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_STATE_H_
