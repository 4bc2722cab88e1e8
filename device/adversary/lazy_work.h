// Work that runs only when something demands it, and then in the worst order that it may.

#ifndef PLAIT_DEVICE_ADVERSARY_LAZY_WORK_H_
#define PLAIT_DEVICE_ADVERSARY_LAZY_WORK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace plait {

// Not thread-safe.
class LazyWork {
 public:
  using Ref = std::shared_ptr<LazyWork>;

  // `body` may be null, and so may any of `before`.
  static Ref Create(std::function<void()> body, std::vector<Ref> before);

  // A copy of `last` and all that it follows, none of which has run, to run after `before`.
  static Ref Instantiate(const Ref& last, const Ref& before);

  // Runs `work` and what it follows, and nothing else. Wherever there is a choice, what was created
  // last runs first.
  static void Force(const Ref& work);

  // Whether `work` is `earlier`, or follows it and has not run.
  static bool Follows(const Ref& work, const Ref& earlier);

  bool done() const { return done_; }

 private:
  // What `last` follows that has not run, and itself, oldest first.
  static std::vector<Ref> Pending(const Ref& last);

  std::function<void()> body_;
  std::vector<Ref> before_;
  int64_t serial_ = 0;
  bool done_ = false;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_ADVERSARY_LAZY_WORK_H_
