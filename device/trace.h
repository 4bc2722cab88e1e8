// A record of what ran when, for a timeline to be drawn from.

#ifndef PLAIT_DEVICE_TRACE_H_
#define PLAIT_DEVICE_TRACE_H_

#include <chrono>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace plait {

// Thread-safe. It keeps the first `kMostSpans`, so that a long run cannot fill the memory.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMostSpans = 200'000;

  struct Span {
    std::string lane;  // A thread or a stream. The spans of one do not overlap.
    std::string name;
    std::string detail;
    Clock::time_point begin, end;
  };

  void Add(Span span) {
    const std::scoped_lock lock(mutex_);
    if (spans_.size() < kMostSpans) spans_.push_back(std::move(span));
  }

  bool full() const {
    const std::scoped_lock lock(mutex_);
    return spans_.size() == kMostSpans;
  }

  std::vector<Span> spans() const {
    const std::scoped_lock lock(mutex_);
    return spans_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_TRACE_H_
