#include "api/gate.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace plait {

void Gate::KeepFromChildren(std::string what) {
  kept_for_ = std::move(what);
  kept_from_children_ = true;
}

absl::StatusOr<Gate::Pass> Gate::EnterSlowly() {
  if (stranded()) {
    if (kept_from_children_) return LeftInParent(kept_for_);
    return absl::FailedPreconditionError(absl::StrCat(
        "this process was forked during a call on the session that did not end within ",
        kForkPatience.count(), " s, so it cannot use that session: make a new one"));
  }
  StandBackWhile([&] { return (inside_.load() & (kForking | kClosed)) == kForking; });
  uint64_t inside = inside_.load();
  do {
    if (inside >= kClosed) return Refusal();
  } while (!inside_.compare_exchange_weak(inside, inside + 1));
  return Pass(this);
}

void Gate::Close() {
  if ((inside_.fetch_or(kClosed) & ~kForking) == 0) SayEmpty();
}

void Gate::AwaitEmpty() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [&] { return empty_; });
}

void Gate::SayEmpty() {
  const std::scoped_lock lock(mutex_);
  empty_ = true;
  emptied_.notify_all();
}

bool Gate::ComeToRest() {
  return kept_from_children_ || stranded() || inside_.fetch_or(kForking) % kForking == 0;
}

void Gate::ResumeInParent() { inside_ &= ~kForking; }

void Gate::ResumeInChild() {
  inside_ &= ~kForking;
  if (kept_from_children_ || inside_ != 0) inside_ |= kStranded;
}

}  // namespace plait
