// Who may use state when.

#ifndef PLAIT_EXECUTOR_LEASES_H_
#define PLAIT_EXECUTOR_LEASES_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/interrupt.h"

namespace plait {

// Thread-safe. Writers go one at a time, in the order that they came, and exclude readers only
// while they commit. A commit waits for the readers that are under way, and goes ahead of any that
// come after it; those go ahead of the next commit. So nobody starves.
//
// Each wait ends early, with its error, if the interrupt comes.
class Leases {
 public:
  struct GiveBack {
    void operator()(Leases* leases) const { (leases->*end)(); }
    void (Leases::*end)();
  };
  using Lease = std::unique_ptr<Leases, GiveBack>;

  // While either is held, nobody else commits.
  absl::StatusOr<Lease> ToRead(const Interrupt& interrupt = {});
  absl::StatusOr<Lease> ToWrite(const Interrupt& interrupt = {});
  // For the holder of the lease to write. While it is held, nobody reads.
  absl::StatusOr<Lease> ToCommit(const Interrupt& interrupt = {});

  // How many threads are waiting for a lease.
  int waiting() const;

 private:
  template <typename Ready>
  bool Await(std::unique_lock<std::mutex>& lock, const Interrupt& interrupt, Ready ready);
  void WakeWaiters();
  void AdmitHeldReaders();

  void EndRead();
  void EndWrite();
  void EndCommit();

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  int waiting_ = 0;

  int readers_ = 0;
  bool committing_ = false;  // Or waiting to.
  int held_readers_ = 0;
  uint64_t admissions_ = 0;  // How often held readers have been let in.

  std::vector<uint64_t> writers_;  // Their tickets. The first holds the lease.
  uint64_t next_ticket_ = 0;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_LEASES_H_
