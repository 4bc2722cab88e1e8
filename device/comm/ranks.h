// The processes that a launcher such as `mpiexec` started together, and how they stay in step.
//
// Whatever they do together begins with a **meeting**, which always has the same form. So a rank
// that has failed, or is doing something else, gives every rank an error instead of a hang.

#ifndef PLAIT_DEVICE_COMM_RANKS_H_
#define PLAIT_DEVICE_COMM_RANKS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/comm/host_comm.h"
#include "device/fork.h"

namespace plait {

// Every rank makes the calls that return a status, and in the same order. One thread makes them at
// a time. After a time-out all fail, and the process should exit without calling MPI again. All
// fail too in the child of a fork, which is no rank, and the others hear nothing of it.
class Ranks {
 public:
  static constexpr double kDefaultTimeoutSeconds = 300;

  // Whether a launcher may have started this process beside others.
  static bool WereLaunched();

  // The process's one object. MPI is loaded by the first call, unless there is no launcher, which
  // makes this the only rank. Any call may set how long a rank waits for the others.
  //
  // If it is this that initialises MPI, then a process that exits with a status of 0 meets the
  // others at their ends, however long that takes, and finalises it. With any other status it does
  // not, so that the launcher ends them.
  static absl::StatusOr<std::shared_ptr<Ranks>> Join(std::optional<double> timeout_seconds = {});

  // Ranks that use something other than MPI.
  static absl::StatusOr<std::shared_ptr<Ranks>> Over(std::unique_ptr<Transport> transport,
                                                     double timeout_seconds);

  // For a process that is about to exit with an error that every rank has: ends MPI in good order.
  static void Leave();

  int rank() const { return comm_ ? comm_->rank() : 0; }
  int size() const { return comm_ ? comm_->size() : 1; }
  // The same, among the ranks of this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }
  // How many of those may run on the very processors that this one may.
  int sharing_processors() const { return sharing_processors_; }

  // Null if this is the only rank.
  const std::shared_ptr<HostComm>& comm() const { return comm_; }

  // Whether a wait has timed out, or MPI has failed.
  bool lost() const { return comm_ && !comm_->Health().ok(); }

  // 1 the first time, then 2, and so on. It numbers what the ranks make together, with the turn.
  int NextSerial() { return ++serial_; }

  // Keeps other threads out for a series of calls.
  std::unique_lock<std::recursive_mutex> TakeTurn();

  // Returns each rank's `number`, if every `outcome` is a success and every `purpose` the same. A
  // purpose reads on from "rank 1 is". Otherwise all get one error: of the failures, that with the
  // lowest number.
  absl::StatusOr<std::vector<int64_t>> Meet(std::string_view purpose,
                                            const absl::Status& outcome = absl::OkStatus(),
                                            int64_t number = 0);
  absl::Status Agree(std::string_view purpose, const absl::Status& outcome = absl::OkStatus()) {
    return Meet(purpose, outcome).status();
  }

  // The last meeting of a job: tells the others of `outcome`, unless it came from a meeting.
  absl::Status Conclude(const absl::Status& outcome);

  // A meeting, after which each of `values` is its sum over the ranks.
  absl::Status Sum(std::string_view purpose, absl::Span<double> values);

  // These follow a meeting that has made sure of the sizes. A text may have any.
  absl::Status Broadcast(void* data, int64_t bytes, int root = 0);
  absl::Status Broadcast(std::string& text, int root = 0);
  absl::Status Gather(void* all, const void* own, int64_t own_bytes);

 private:
  struct Note;

  Ranks() = default;

  void AtExit();
  absl::Status FindNeighbours();
  absl::Status Judge(std::string_view purpose, const absl::Status& outcome,
                     absl::Span<const Note> notes);

  std::shared_ptr<HostComm> comm_;
  int local_rank_ = 0;
  int local_size_ = 1;
  int sharing_processors_ = 1;
  std::recursive_mutex turn_;
  int serial_ = 0;
  bool last_meeting_failed_ = false;
  const Birthplace birthplace_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_COMM_RANKS_H_
