#include "executor/leases.h"

#include <utility>

#include "executor/wake_up.h"

namespace plait {

template <typename Ready>
bool Leases::Await(std::unique_lock<std::mutex>& lock, const Interrupt& interrupt, Ready ready) {
  if (ready()) return true;
  ++waiting_;
  bool came = false;
  while (!came && !interrupt.Cancelled() && !interrupt.Late()) {
    came = changed_.wait_until(lock, interrupt.stop, NextWakeUp(interrupt.NextCheck()), ready);
  }
  --waiting_;
  return came;
}

void Leases::WakeWaiters() {
  if (waiting_ > 0) changed_.notify_all();
}

int Leases::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiting_;
}

absl::StatusOr<Leases::Lease> Leases::ToRead(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  ++(committing_ ? held_readers_ : readers_);
  if (committing_ &&
      !Await(lock, interrupt, [&, seen = admissions_] { return admissions_ != seen; })) {
    --held_readers_;
    return interrupt.Check();
  }
  return Lease(this, {&Leases::EndRead});
}

void Leases::EndRead() {
  const std::scoped_lock lock(mutex_);
  if (--readers_ == 0 && committing_) WakeWaiters();
}

absl::StatusOr<Leases::Lease> Leases::ToWrite(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = writers_.emplace_back(next_ticket_++);
  if (!Await(lock, interrupt, [&] { return writers_.front() == ticket; })) {
    std::erase(writers_, ticket);
    return interrupt.Check();
  }
  return Lease(this, {&Leases::EndWrite});
}

void Leases::EndWrite() {
  const std::scoped_lock lock(mutex_);
  writers_.erase(writers_.begin());
  WakeWaiters();
}

absl::StatusOr<Leases::Lease> Leases::ToCommit(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  committing_ = true;
  if (!Await(lock, interrupt, [&] { return readers_ == 0; })) {
    AdmitHeldReaders();
    return interrupt.Check();
  }
  return Lease(this, {&Leases::EndCommit});
}

void Leases::EndCommit() {
  const std::scoped_lock lock(mutex_);
  AdmitHeldReaders();
}

void Leases::AdmitHeldReaders() {
  committing_ = false;
  readers_ += std::exchange(held_readers_, 0);
  ++admissions_;
  WakeWaiters();
}

}  // namespace plait
