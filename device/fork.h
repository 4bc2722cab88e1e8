// What `fork` does to Plait. The child has all of the parent's memory but only the thread that
// forked, so whatever the other threads held stays held, and whatever they were to do is never
// done.
//
// `posix_spawn`, `vfork`, `system` and `popen` involve none of this.

#ifndef PLAIT_DEVICE_FORK_H_
#define PLAIT_DEVICE_FORK_H_

#include <atomic>
#include <chrono>
#include <list>
#include <shared_mutex>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace plait {

// The longest that a fork waits for other threads to come to rest.
inline constexpr std::chrono::seconds kForkPatience{1};

// The process that it was made in.
class Birthplace {
 public:
  Birthplace();

  // Whether this process is a child of that one, or a later descendant.
  bool inherited() const;

 private:
  int generation_;
};

// Stands for a library that works only in the process that first used it. Thread-safe, and safe as
// a global.
class ProcessClaim {
 public:
  // Claims it for this process. False if an ancestor had.
  bool Take();
  // For when the library turned out not to start.
  void Drop() { generation_ = kNobody; }

 private:
  static constexpr int kNobody = -1;

  std::atomic<int> generation_ = kNobody;
};

// The error for a child that uses `what`, such as "MPI", which its parent had started.
absl::Status LeftInParent(std::string_view what);

// No fork happens while this is held, so it is for work that is sure to end soon, and that calls
// nothing of the embedder's. It must not be taken again meanwhile.
[[nodiscard]] std::shared_lock<std::shared_mutex> HoldOffForks();

// For work of any length: a fork waits for it while its patience lasts.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

 private:
  Birthplace birthplace_;
  bool counted_ = false;
};

// Hears of each fork, on the thread that forks, and must not block.
class ForkListener {
 public:
  // As a member of the listener, it comes last.
  class Registration {
   public:
    explicit Registration(ForkListener& listener);
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration();

   private:
    std::list<ForkListener*>::iterator place_;
  };

  // Asked before a fork, again and again until all say yes or its patience has run out.
  virtual bool ComeToRest() { return true; }
  virtual void ResumeInParent() {}
  // The child has no other thread yet.
  virtual void ResumeInChild() = 0;

 protected:
  ~ForkListener() = default;
};

// Holds this thread back while `forking` says so, but not for much longer than a fork's patience,
// since the thread may have a lock that the fork needs.
void StandBackWhile(absl::FunctionRef<bool()> forking);

}  // namespace plait

#endif  // PLAIT_DEVICE_FORK_H_
