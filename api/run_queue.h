// The threads that a session's asynchronous runs go on.

#ifndef PLAIT_API_RUN_QUEUE_H_
#define PLAIT_API_RUN_QUEUE_H_

#include <chrono>
#include <memory>
#include <stop_token>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"

namespace plait {

// Thread-safe. Steps go one at a time and in order; other runs go in order, several at a time. A
// run that is stopped or late while it is queued does not wait for its turn, since all that is left
// for it to do is to say so. Threads start on demand, and sleep while there is nothing to do.
// The child of a fork finds it empty: the runs that it had are the parent's, and never end there.
class RunQueue {
 public:
  struct Run {
    bool is_step;
    std::stop_source stop;
    std::chrono::steady_clock::time_point deadline;
    absl::AnyInvocable<void()> body;
  };

  explicit RunQueue(int most_readers);
  RunQueue(const RunQueue&) = delete;
  RunQueue& operator=(const RunQueue&) = delete;
  ~RunQueue() { Close(); }

  // The body is called exactly once, unless this fails.
  absl::Status Submit(Run run);

  // Refuses further runs, stops those that it has, and returns once their bodies have. A body may
  // call this, and then destroy the queue.
  void Close();

 private:
  class Lanes;

  std::shared_ptr<Lanes> lanes_;  // Each thread has a share.
};

}  // namespace plait

#endif  // PLAIT_API_RUN_QUEUE_H_
