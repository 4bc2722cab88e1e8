#include "device/fork.h"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <thread>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"

namespace plait {
namespace {

// How many forks lie between the process that loaded Plait and this one. Only a child that has no
// other thread yet changes it.
int this_generation = 0;

void PollWhile(std::chrono::steady_clock::duration most, absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + most;
  while (condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

struct Forks {
  static Forks& Get() {
    static absl::NoDestructor<Forks> forks;
    return *forks;
  }

  // The work that it waits for may add and remove listeners.
  void Prepare() {
    one_at_a_time.lock();
    pending = true;
    PollWhile(kForkPatience, [&] {
      const std::scoped_lock lock(listeners_mutex);
      bool at_rest = delays == 0;
      for (ForkListener* listener : listeners) at_rest &= listener->ComeToRest();
      return !at_rest;
    });
    held_off.lock();
    listeners_mutex.lock();
  }

  void ResumeInParent() {
    for (ForkListener* listener : listeners) listener->ResumeInParent();
    held_off.unlock();
    Finish();
  }

  void ResumeInChild() {
    ++this_generation;
    delays = 0;
    for (ForkListener* listener : listeners) listener->ResumeInChild();
    std::construct_at(&held_off);  // It knows its holder by an id that the child has not kept.
    Finish();
  }

  void Finish() {
    pending = false;
    listeners_mutex.unlock();
    one_at_a_time.unlock();
  }

  std::mutex one_at_a_time;
  std::atomic<bool> pending = false;
  std::atomic<int> delays = 0;
  std::shared_mutex held_off;
  std::mutex listeners_mutex;
  std::list<ForkListener*> listeners;
};

// This happens on loading, since no lock could keep a fork out of a first use.
[[gnu::constructor]] void WatchForks() {
  Forks::Get();
  pthread_atfork([] { Forks::Get().Prepare(); }, [] { Forks::Get().ResumeInParent(); },
                 [] { Forks::Get().ResumeInChild(); });
}

}  // namespace

Birthplace::Birthplace() : generation_(this_generation) {}

bool Birthplace::inherited() const { return generation_ != this_generation; }

bool ProcessClaim::Take() {
  if (generation_.load(std::memory_order_relaxed) == kNobody) generation_ = this_generation;
  const int owner = generation_.load(std::memory_order_relaxed);
  return owner == this_generation || owner == kNobody;
}

absl::Status LeftInParent(std::string_view what) {
  return absl::FailedPreconditionError(
      absl::StrCat(what, " was in use before this process was forked, and does not survive a ",
                   "fork: fork before its first use, or start the process afresh, as the ",
                   "\"spawn\" method of Python's multiprocessing does"));
}

std::shared_lock<std::shared_mutex> HoldOffForks() {
  return std::shared_lock(Forks::Get().held_off);
}

ForkDelay::ForkDelay() {
  Forks& forks = Forks::Get();
  StandBackWhile([&] {
    ++forks.delays;
    const bool pending = forks.pending;
    if (pending) --forks.delays;
    counted_ = !pending;
    return pending;
  });
}

ForkDelay::~ForkDelay() {
  if (counted_ && !birthplace_.inherited()) --Forks::Get().delays;
}

ForkListener::Registration::Registration(ForkListener& listener) {
  Forks& forks = Forks::Get();
  const std::scoped_lock lock(forks.listeners_mutex);
  place_ = forks.listeners.insert(forks.listeners.end(), &listener);
}

ForkListener::Registration::~Registration() {
  Forks& forks = Forks::Get();
  const std::scoped_lock lock(forks.listeners_mutex);
  forks.listeners.erase(place_);
}

void StandBackWhile(absl::FunctionRef<bool()> forking) { PollWhile(2 * kForkPatience, forking); }

}  // namespace plait
