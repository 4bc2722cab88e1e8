// Gathers batches on a thread of its own, so that a step seldom waits for the disk.

#ifndef PLAIT_TRAIN_PREFETCHER_H_
#define PLAIT_TRAIN_PREFETCHER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "train/data_set.h"

namespace plait {

class Prefetcher {
 public:
  // Cuts `rows` of `set` into batches, of which the last may be short, and reads a share of each.
  // The first two must outlive this.
  Prefetcher(const DataSet& set, absl::Span<const int64_t> rows, int64_t batch_size,
             Share share = {});

  // May be called once for each batch.
  absl::StatusOr<std::vector<Tensor>> Next();

 private:
  // The thread sleeps until half of these are used, so that it is woken for several at once.
  static constexpr size_t kDepth = 8;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<absl::StatusOr<std::vector<Tensor>>> ready_;
  std::jthread thread_;  // Last, so that it is stopped first.
};

}  // namespace plait

#endif  // PLAIT_TRAIN_PREFETCHER_H_
