// Refuses memory that the process could not touch without being killed.
//
// Linux grants far more than it has, and finds out when the pages are written. So the ledger asks
// what is available, and takes off what it has granted that is still untouched. It asks only when
// the total has grown by some megabytes, and keeps a reserve for that and for the rest of the heap.

#ifndef PLAIT_DEVICE_CPU_MEMORY_LEDGER_H_
#define PLAIT_DEVICE_CPU_MEMORY_LEDGER_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "device/cpu/memory_gauge.h"

namespace plait {

// A block of at least this size must start at a multiple of it.
inline constexpr int64_t kHugePageBytes = 2 << 20;

// Thread-safe. It takes no lock, so a forked child can use it.
class MemoryLedger {
 public:
  // One that `overcommits` refuses nothing.
  explicit MemoryLedger(MemoryGauge gauge, bool overcommits = false);

  const MemoryGauge& gauge() const { return gauge_; }

  // Enters a block that has just been allocated, unless there is no room for it.
  bool Admit(void* block, int64_t bytes);
  // Before a block that was admitted is freed.
  void Release(void* block, int64_t bytes);

  // Whether there is room for `bytes` that will not be entered.
  bool HasRoom(int64_t bytes);

 private:
  // Whether `bytes` are left, beyond the reserve, once all that was admitted has been touched.
  bool Leaves(int64_t bytes);

  const MemoryGauge gauge_;
  const bool overcommits_;
  const int64_t reserve_;
  const int64_t stride_;  // How much may be granted between two readings of the gauge.
  std::atomic<int64_t> held_ = 0;
  std::atomic<int64_t> cleared_;       // What may be held before the next reading.
  std::atomic<int64_t> promised_ = 0;  // By `HasRoom`, since its last reading.
  // Large blocks that may have untouched pages, each as its first huge page and its count of them.
  std::array<std::atomic<uint64_t>, 256> fresh_ = {};
};

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_MEMORY_LEDGER_H_
