// Things that a run borrows and gives back, so that a steady state allocates nothing.

#ifndef PLAIT_EXECUTOR_SPARES_H_
#define PLAIT_EXECUTOR_SPARES_H_

#include <list>
#include <mutex>
#include <utility>

namespace plait {

// Thread-safe. It holds as many as have ever been on loan at once, until they are taken.
template <typename T>
class Spares {
 public:
  // The last one given back, which is the warmest, or else a default-constructed one.
  class Loan {
   public:
    explicit Loan(Spares& spares) : spares_(spares) {
      const std::scoped_lock lock(spares.mutex_);
      if (spares.idle_.empty()) spares.idle_.emplace_back();
      held_.splice(held_.begin(), spares.idle_, spares.idle_.begin());
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      const std::scoped_lock lock(spares_.mutex_);
      spares_.idle_.splice(spares_.idle_.begin(), held_);
    }

    T& operator*() { return held_.front(); }
    T* operator->() { return &held_.front(); }

   private:
    Spares& spares_;
    std::list<T> held_;
  };

  // Those that are not on loan. They keep their addresses.
  std::list<T> TakeIdle() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(idle_, {});
  }

 private:
  std::mutex mutex_;
  std::list<T> idle_;
};

}  // namespace plait

#endif  // PLAIT_EXECUTOR_SPARES_H_
