// Random calls on one session from many threads, each checked against what it must give.
//
// The session's state is a stamp and a matrix of small whole numbers, which every step and swap
// changes together, so the stamp that a run returns says exactly what its results must be. A step
// adds to the matrix, and so one that was lost, doubled or half made would spoil every later run.

#ifndef PLAIT_TESTS_LOAD_H_
#define PLAIT_TESTS_LOAD_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "api/session.h"

namespace plait {

// Thread-safe, in the child of a fork too.
class Load {
 public:
  // What the calls have come to. All up to `kBadInput` are runs.
  enum Outcome : uint8_t {
    kPrediction,
    kStep,
    kDynamicPrediction,
    kDynamicStep,
    kCancelled,
    kLate,
    kBadInput,
    kAsynchronous,  // Counted besides one of the above.
    kSwap,
    kSnapshot,
    kCheckpoint,
    kRelease,
    kPlan,
    kOutcomes
  };

  // It swaps the state at most `most_swaps` times, and keeps checkpoints in `folder`.
  Load(SessionOptions options, int64_t most_swaps, std::string folder);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;

  // Makes calls until `runs` more runs have ended, or a stop is requested, or something is wrong.
  // This thread calls `watch` every few milliseconds meanwhile, and aborts if the calls hang.
  absl::Status Apply(int threads, int64_t runs, uint64_t seed, const std::stop_token& stop = {},
                     const std::function<void()>& watch = nullptr);

  // With no call under way: whether each step that succeeded was taken once and no other was, and
  // whether the session can give back all of its memory but the state.
  absl::Status Audit();

  int64_t count(Outcome outcome) const { return counts_[outcome]; }
  int64_t runs() const;
  // Each outcome with its count.
  std::string Summary() const;

  Session& session() const { return *session_; }

 private:
  class Caller;

  // The steps between two swaps, whose stamps must count up from the epoch's own.
  struct Epoch {
    std::atomic<int64_t> steps = 0;
    std::atomic<uint64_t> scrambled_sum = 0;
  };

  const std::string folder_;
  std::array<std::atomic<int64_t>, kOutcomes> counts_ = {};
  std::vector<Epoch> epochs_;
  std::atomic<int64_t> last_epoch_ = 0;
  std::mutex shared_stop_mutex_;  // Only ever tried, since a child may inherit it locked.
  std::stop_source shared_stop_;  // Through it, one thread cancels the runs of others.
  std::unique_ptr<Session> session_;
  std::array<Function*, 4> functions_;  // By outcome.
  size_t state_bytes_;
};

}  // namespace plait

#endif  // PLAIT_TESTS_LOAD_H_
