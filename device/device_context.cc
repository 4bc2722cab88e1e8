#include "device/device_context.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace plait {

// It has no lock, since any thread may be freeing a buffer when another forks.
struct DeviceContext::Account {
  // Counts `bytes` in, if they fit under the cap. `before` gets what was in use.
  bool Reserve(size_t bytes, size_t& before) {
    before = in_use;
    do {
      if (const size_t most = cap; before > most || bytes > most - before) return false;
    } while (!in_use.compare_exchange_weak(before, before + bytes));
    return true;
  }

  void RaisePeak(size_t bytes) {
    for (size_t seen = peak; seen < bytes && !peak.compare_exchange_weak(seen, bytes);) {
    }
  }

  std::shared_ptr<Allocator> allocator;
  std::atomic<size_t> in_use = 0;
  std::atomic<size_t> peak = 0;
  std::atomic<size_t> cap = std::numeric_limits<size_t>::max();
};

DeviceContext::DeviceContext(Place place) : place_(place) {
  for (std::shared_ptr<Account>& account : accounts_) account = std::make_shared<Account>();
}

absl::StatusOr<Buffer> DeviceContext::Allocate(size_t bytes, MemoryKind kind) {
  const Place place = kind == MemoryKind::kDevice ? place_ : Place{};
  if (bytes == 0) return Buffer{.place = place};

  if (absl::Status health = Health(); !health.ok()) return health;

  const std::shared_ptr<Account>& account = accounts_[static_cast<int>(kind)];
  size_t before = 0;
  const auto out_of_memory = [&](std::string_view more) {
    return absl::ResourceExhaustedError(
        absl::StrCat(place_.ToString(), " is out of memory: ", bytes,
                     " bytes were asked for, with ", before, " in use", more));
  };
  if (!account->Reserve(bytes, before)) {
    return out_of_memory(absl::StrCat(" and a cap of ", account->cap.load()));
  }
  absl::Cleanup unless_given = [&] { account->in_use -= bytes; };
  void* handle = account->allocator->Allocate(bytes, kBufferAlignment);
  if (handle == nullptr) return out_of_memory("");
  std::move(unless_given).Cancel();
  account->RaisePeak(before + bytes);

  auto release = [account, allocator = account->allocator, bytes](void* memory) {
    allocator->Deallocate(memory, bytes);
    account->in_use -= bytes;
  };
  return Buffer{handle, bytes, place, std::shared_ptr<void>(handle, std::move(release))};
}

void DeviceContext::SetAllocator(MemoryKind kind, std::shared_ptr<Allocator> allocator) {
  account(kind).allocator = std::move(allocator);
}

void DeviceContext::SetCap(MemoryKind kind, size_t bytes) {
  account(kind).cap = bytes;
  account(kind).allocator->SetCap(bytes);
}

MemoryStats DeviceContext::Stats(MemoryKind kind) const {
  const size_t in_use = account(kind).in_use;
  return {in_use, std::max(in_use, account(kind).peak.load()), account(kind).cap};
}

void DeviceContext::ReleaseIdleMemory() {
  for (const std::shared_ptr<Account>& account : accounts_) account->allocator->ReleaseIdle();
}

absl::StatusOr<std::unique_ptr<Event>> DeviceContext::MarkNativeStream(void* /*stream*/) {
  return absl::InvalidArgumentError(
      absl::StrCat("a stream was given, but ", place_.ToString(), " has none"));
}

}  // namespace plait
