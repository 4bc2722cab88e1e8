#include "device/device_context.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"

namespace plait {

struct DeviceContext::Account {
  std::mutex mutex;
  std::shared_ptr<Allocator> allocator;
  MemoryStats stats{.cap = std::numeric_limits<size_t>::max()};
};

DeviceContext::DeviceContext(Place place) : place_(place) {
  for (std::shared_ptr<Account>& account : accounts_) account = std::make_shared<Account>();
}

absl::StatusOr<Buffer> DeviceContext::Allocate(size_t bytes, MemoryKind kind) {
  const Place place = kind == MemoryKind::kDevice ? place_ : Place{};
  if (bytes == 0) return Buffer{.place = place};

  if (absl::Status health = Health(); !health.ok()) return health;

  const std::shared_ptr<Account>& account = accounts_[static_cast<int>(kind)];
  const std::scoped_lock lock(account->mutex);
  MemoryStats& stats = account->stats;
  const bool fits = stats.in_use <= stats.cap && bytes <= stats.cap - stats.in_use;
  void* handle = fits ? account->allocator->Allocate(bytes, kBufferAlignment) : nullptr;
  if (handle == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat(
        place_.ToString(), " is out of memory: ", bytes, " bytes were asked for, with ",
        stats.in_use, " in use", fits ? "" : absl::StrCat(" and a cap of ", stats.cap)));
  }
  stats.in_use += bytes;
  stats.peak = std::max(stats.peak, stats.in_use);

  auto release = [account, allocator = account->allocator, bytes](void* memory) {
    allocator->Deallocate(memory, bytes);
    const std::scoped_lock lock(account->mutex);
    account->stats.in_use -= bytes;
  };
  return Buffer{handle, bytes, place, std::shared_ptr<void>(handle, std::move(release))};
}

void DeviceContext::SetAllocator(MemoryKind kind, std::shared_ptr<Allocator> allocator) {
  const std::scoped_lock lock(account(kind).mutex);
  account(kind).allocator = std::move(allocator);
}

void DeviceContext::SetCap(MemoryKind kind, size_t bytes) {
  const std::scoped_lock lock(account(kind).mutex);
  account(kind).stats.cap = bytes;
  account(kind).allocator->SetCap(bytes);
}

MemoryStats DeviceContext::Stats(MemoryKind kind) const {
  const std::scoped_lock lock(account(kind).mutex);
  return account(kind).stats;
}

void DeviceContext::ReleaseIdleMemory() {
  for (const std::shared_ptr<Account>& account : accounts_) {
    std::unique_lock lock(account->mutex);
    const std::shared_ptr<Allocator> allocator = account->allocator;
    lock.unlock();
    allocator->ReleaseIdle();
  }
}

absl::StatusOr<std::unique_ptr<Event>> DeviceContext::MarkNativeStream(void* /*stream*/) {
  return absl::InvalidArgumentError(
      absl::StrCat("a stream was given, but ", place_.ToString(), " has none"));
}

}  // namespace plait
