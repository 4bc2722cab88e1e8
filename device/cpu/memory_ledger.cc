#include "device/cpu/memory_ledger.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

namespace plait {
namespace {

constexpr int64_t kPageBytes = 4096;
// What the heap spends on a block and on its owner, however small it is.
constexpr int64_t kBlockOverheadBytes = 256;

uint64_t ExtentOf(const void* block, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(block) / kHugePageBytes << 32 | bytes / kHugePageBytes;
}

// Another thread may free the block meanwhile, which only cuts the count short.
int64_t UntouchedBytes(uint64_t extent) {
  std::array<unsigned char, 8192> resident;
  const int64_t begin = static_cast<int64_t>(extent >> 32) * kHugePageBytes;
  const int64_t end = begin + static_cast<uint32_t>(extent) * kHugePageBytes;
  int64_t untouched = 0;
  for (int64_t at = begin; at < end; at += std::ssize(resident) * kPageBytes) {
    const int64_t pages = std::min(std::ssize(resident), (end - at) / kPageBytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (mincore(reinterpret_cast<void*>(at), pages * kPageBytes, resident.data()) != 0) break;
    untouched += std::count_if(resident.begin(), resident.begin() + pages,
                               [](unsigned char flags) { return (flags & 1) == 0; });
  }
  return untouched * kPageBytes;
}

bool Replace(std::atomic<uint64_t>& slot, uint64_t from, uint64_t to) {
  return slot == from && slot.compare_exchange_strong(from, to);
}

}  // namespace

MemoryLedger::MemoryLedger(MemoryGauge gauge, bool overcommits)
    : gauge_(std::move(gauge)),
      overcommits_(overcommits),
      reserve_(std::min<int64_t>(gauge_.Limit() / 32, 256 << 20)),
      stride_(reserve_ / 4),
      cleared_(stride_) {}

bool MemoryLedger::Admit(void* block, int64_t bytes) {
  if (bytes >= kHugePageBytes) {
    for (std::atomic<uint64_t>& slot : fresh_) {
      if (Replace(slot, 0, ExtentOf(block, bytes))) break;
    }
  }
  const int64_t held = held_ += bytes + kBlockOverheadBytes;
  if (held <= cleared_.load(std::memory_order_relaxed)) return true;
  if (!Leaves(0)) {
    Release(block, bytes);
    return false;
  }
  cleared_.store(held + stride_, std::memory_order_relaxed);
  return true;
}

void MemoryLedger::Release(void* block, int64_t bytes) {
  if (bytes >= kHugePageBytes) {
    for (std::atomic<uint64_t>& slot : fresh_) {
      if (Replace(slot, ExtentOf(block, bytes), 0)) break;
    }
  }
  // Others may take what is given back, so a reading does not vouch for it later.
  const int64_t most = (held_ -= bytes + kBlockOverheadBytes) + stride_;
  if (most < cleared_.load(std::memory_order_relaxed))
    cleared_.store(most, std::memory_order_relaxed);
}

bool MemoryLedger::HasRoom(int64_t bytes) {
  if (bytes <= stride_ && (promised_ += bytes) <= stride_) return true;
  promised_ = 0;
  return Leaves(bytes);
}

bool MemoryLedger::Leaves(int64_t bytes) {
  if (overcommits_) return true;
  int64_t untouched = 0;
  for (std::atomic<uint64_t>& slot : fresh_) {
    const uint64_t extent = slot;
    const int64_t in_block = UntouchedBytes(extent);
    if (in_block == 0) Replace(slot, extent, 0);
    untouched += in_block;
  }
  try {
    // This bound takes in the blocks that are not listed.
    if (const auto resident = gauge_.Resident()) untouched = std::max(untouched, held_ - *resident);
    return bytes <= gauge_.Available() - untouched - reserve_;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace plait
