// The variables that a program keeps from run to run, which all of its entries share.

#ifndef PLAIT_EXECUTOR_STATE_H_
#define PLAIT_EXECUTOR_STATE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/device_context.h"
#include "executor/interrupt.h"
#include "executor/leases.h"
#include "formats/program.h"
#include "ops/op_context.h"

namespace plait {

// Thread-safe. A variable keeps its address for life.
class State {
 public:
  // Adds the next variable, on `context`'s device. All are added before any is used.
  absl::Status Add(const StateVariable& variable, DeviceContext& context);

  int size() const { return static_cast<int>(values_.size()); }
  const StateValue& variable(int slot) const { return values_[slot]; }
  const Tensor& value(int slot) const { return values_[slot].tensor; }
  // How many commits have succeeded.
  uint64_t version() const { return version_.load(); }

  // While either lease is held, nobody else changes any value. Both fail if the state is lost.
  absl::StatusOr<Leases::Lease> LeaseToRead(const Interrupt& interrupt = {}) const;
  absl::StatusOr<Leases::Lease> LeaseToWrite(const Interrupt& interrupt = {});

  // With the lease to write: calls `write`, which changes the values in `slots`, while nobody reads
  // and unless the interrupt has come by then. If `write` fails, as only the fault of a device can
  // make it, or throws, the state is lost.
  absl::Status Commit(absl::Span<const int> slots, const Interrupt& interrupt,
                      absl::FunctionRef<absl::Status()> write);

  // Host copies, all of one version, which belong to no session's account.
  absl::StatusOr<std::vector<Tensor>> Read(absl::Span<const int> slots,
                                           uint64_t* version = nullptr) const;
  // Commits dense host tensors of the right types to distinct slots. Writing every slot makes good
  // a state that was lost.
  absl::Status Write(absl::Span<const int> slots, absl::Span<const Tensor> values);

 private:
  absl::StatusOr<Leases::Lease> UnlessLost(absl::StatusOr<Leases::Lease> lease) const;

  std::deque<StateValue> values_;
  std::vector<DeviceContext*> contexts_;  // By slot.
  absl::Status health_;
  std::atomic<uint64_t> version_ = 0;
  mutable Leases leases_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_STATE_H_
