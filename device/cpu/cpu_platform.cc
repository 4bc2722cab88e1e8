#include "device/cpu/cpu_platform.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "device/cpu/cpu_quota.h"
#include "hwy/targets.h"
#include "hwy/timer.h"

namespace plait {
namespace {

size_t PhysicalMemory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// The C library gives large blocks back to the system, so a run that makes the same results as the
// last would fault each of their pages in again. A few are kept, until another size is wanted.
class HeapAllocator final : public Allocator {
 public:
  ~HeapAllocator() override { FreeSpares(); }

  void* Allocate(size_t bytes, size_t alignment) override {
    if (bytes >= kLeastSpareBytes) {
      if (void* spare = TakeSpare(bytes, alignment)) return spare;
      FreeSpares();
    }
    // Arenas and weights are swept on every run, and huge pages spare those sweeps their TLB
    // misses.
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool huge = bytes >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : alignment, bytes) != 0) return nullptr;
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }

  void Deallocate(void* handle, size_t bytes) override {
    if (bytes < kLeastSpareBytes || !KeepSpare({handle, bytes})) std::free(handle);
  }

  void ReleaseIdle() override {
    FreeSpares();
    malloc_trim(0);
  }

 private:
  static constexpr size_t kLeastSpareBytes = 128 << 10, kMostSpareBytes = 16 << 20;

  struct Spare {
    void* handle;
    size_t bytes;
  };

  void* TakeSpare(size_t bytes, size_t alignment) {
    const std::scoped_lock lock(mutex_);
    Spare* spare = std::ranges::find_if(spares_, [&](Spare spare) {
      return spare.bytes == bytes && reinterpret_cast<uintptr_t>(spare.handle) % alignment == 0;
    });
    return spare == spares_.end() ? nullptr : std::exchange(*spare, {}).handle;
  }

  bool KeepSpare(Spare block) {
    const std::scoped_lock lock(mutex_);
    size_t total = block.bytes;
    for (Spare spare : spares_) total += spare.bytes;
    Spare* vacant = std::ranges::find(spares_, nullptr, &Spare::handle);
    if (vacant == spares_.end() || total > kMostSpareBytes) return false;
    *vacant = block;
    return true;
  }

  void FreeSpares() {
    const std::scoped_lock lock(mutex_);
    for (Spare& spare : spares_) std::free(std::exchange(spare, {}).handle);
  }

  std::mutex mutex_;
  std::array<Spare, 8> spares_ = {};
};

class CpuEvent final : public Event {
 public:
  absl::StatusOr<bool> IsReached() const override { return true; }
  absl::Status Synchronize() const override { return absl::OkStatus(); }
};

class CpuStream final : public Stream {
 public:
  absl::Status Copy(Address to, Address from, size_t bytes) override {
    if (bytes > 0) {
      std::memcpy(static_cast<char*>(to.handle) + to.offset,
                  static_cast<const char*>(from.handle) + from.offset, bytes);
    }
    return absl::OkStatus();
  }

  absl::Status Record(Event& /*event*/) override { return absl::OkStatus(); }
  absl::Status Wait(const Event& /*event*/) override { return absl::OkStatus(); }
  absl::Status Synchronize() override { return absl::OkStatus(); }
};

class CpuContext final : public DeviceContext {
 public:
  CpuContext() : DeviceContext(Place{}) {
    const std::shared_ptr<Allocator> heap = CreateHeapAllocator();
    for (MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kPinned}) {
      SetAllocator(kind, heap);
      SetCap(kind, PhysicalMemory());
    }
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<CpuStream>();
  }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return std::make_unique<CpuEvent>();
  }
};

class HostPlatform final : public Platform {
 public:
  std::vector<DeviceDescription> Devices() const override {
    char name[100] = "processor";
    hwy::platform::GetCpuString(name);
    const int64_t targets = hwy::SupportedTargets();
    return {{.name = std::string(absl::StripAsciiWhitespace(name)),
             .memory_bytes = PhysicalMemory(),
             .capability =
                 absl::StrCat(AvailableCpus(), " threads, ", hwy::TargetName(targets & -targets))}};
  }

  absl::StatusOr<std::shared_ptr<DeviceContext>> CreateContext(int index) const override {
    if (index != 0) return absl::NotFoundError(absl::StrCat("there is no device cpu:", index));
    return CreateCpuContext();
  }
};

}  // namespace

const Platform& CpuPlatform() {
  static const absl::NoDestructor<HostPlatform> platform;
  return *platform;
}

std::shared_ptr<Allocator> CreateHeapAllocator() { return std::make_shared<HeapAllocator>(); }

std::shared_ptr<DeviceContext> CreateCpuContext() { return std::make_shared<CpuContext>(); }

DeviceContext& HostContext() {
  static absl::NoDestructor<CpuContext> context;
  return *context;
}

}  // namespace plait
