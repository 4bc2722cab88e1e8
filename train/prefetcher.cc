#include "train/prefetcher.h"

#include <utility>

namespace plait {

Prefetcher::Prefetcher(const DataSet& set, absl::Span<const int64_t> rows, int64_t batch_size,
                       Share share)
    : thread_([this, &set, rows, batch_size, share](const std::stop_token& stop) {
        for (size_t start = 0; start < rows.size() && !stop.stop_requested(); start += batch_size) {
          const absl::Span<const int64_t> all = rows.subspan(start, batch_size);
          const auto [begin, count] = share.Of(std::ssize(all));
          auto batch = set.Batch(all.subspan(begin, count));
          std::unique_lock lock(mutex_);
          ready_.push_back(std::move(batch));
          changed_.notify_one();
          if (ready_.size() < kDepth) continue;
          changed_.wait(lock, stop, [&] { return ready_.size() <= kDepth / 2; });
        }
      }) {}

absl::StatusOr<std::vector<Tensor>> Prefetcher::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty(); });
  auto batch = std::move(ready_.front());
  ready_.pop_front();
  if (ready_.size() == kDepth / 2) changed_.notify_one();
  return batch;
}

}  // namespace plait
