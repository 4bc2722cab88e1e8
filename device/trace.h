// A record of what ran when, for a timeline to be drawn from.

#ifndef PLAIT_DEVICE_TRACE_H_
#define PLAIT_DEVICE_TRACE_H_

#include <algorithm>
#include <chrono>
#include <map>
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

  // One span could not begin until another, in another lane, had ended.
  struct Wait {
    size_t span;  // The other's index.
    const char* kind;
  };
  struct Span {
    std::string lane;  // A thread or a stream. The spans of one nest, or do not overlap.
    std::string name;
    std::string detail;
    Clock::time_point begin, end;
    std::vector<Wait> waits;
  };

  // Their waits count from the first of them, and are all for earlier ones.
  void Add(std::vector<Span> spans) {
    const std::scoped_lock lock(mutex_);
    const size_t first = spans_.size();
    spans.resize(std::min(spans.size(), kMostSpans - first));
    for (Span& span : spans) {
      for (Wait& wait : span.waits) wait.span += first;
      spans_.push_back(std::move(span));
    }
  }

  // `name` for the first `owner` that asks for it, "`name` #2" for the second, and so on.
  std::string LaneOf(const void* owner, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    std::map<const void*, size_t>& numbers = owners_[name];
    const size_t number = numbers.try_emplace(owner, numbers.size() + 1).first->second;
    return number == 1 ? name : name + " #" + std::to_string(number);
  }

  size_t room() const {
    const std::scoped_lock lock(mutex_);
    return kMostSpans - spans_.size();
  }

  std::vector<Span> spans() const {
    const std::scoped_lock lock(mutex_);
    return spans_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Span> spans_;
  std::map<std::string, std::map<const void*, size_t>> owners_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_TRACE_H_
