#include "device/cpu/cpu_platform.h"

#include <malloc.h>
#include <sys/mman.h>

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
#include "absl/strings/string_view.h"
#include "device/cpu/control_group.h"
#include "device/cpu/cpu_quota.h"
#include "device/cpu/memory_ledger.h"
#include "hwy/targets.h"
#include "hwy/timer.h"

namespace plait {
namespace {

thread_local DeviceContext* charged_context = nullptr;

MemoryLedger& Ledger() {
  static absl::NoDestructor<MemoryLedger> ledger(
      MemoryGauge("/proc", kCgroupMount, OwnGroup("memory")),
      absl::NullSafeStringView(secure_getenv("PLAIT_OVERCOMMIT")) == "1");
  return *ledger;
}

// The C library gives large blocks back to the system, so a run that makes the same results as the
// last would fault each of their pages in again. A few are kept, until another size is wanted.
//
// Nobody waits for the spares, since in a forked child the thread that holds them may be gone.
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
    const bool huge = bytes >= kHugePageBytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePageBytes : alignment, bytes) != 0) return nullptr;
    if (!ledger_.Admit(memory, static_cast<int64_t>(bytes))) {
      std::free(memory);
      return nullptr;
    }
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }

  void Deallocate(void* handle, size_t bytes) override {
    if (bytes < kLeastSpareBytes || !KeepSpare({handle, bytes})) Free({handle, bytes});
  }

  void ReleaseIdle() override {
    FreeSpares();
    malloc_trim(0);
  }

 private:
  static constexpr size_t kLeastSpareBytes = 128 << 10, kMostSpareBytes = 16 << 20;

  struct Block {
    void* handle;
    size_t bytes;
  };

  void Free(Block block) {
    ledger_.Release(block.handle, static_cast<int64_t>(block.bytes));
    std::free(block.handle);
  }

  void* TakeSpare(size_t bytes, size_t alignment) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    Block* spare = std::ranges::find_if(spares_, [&](Block spare) {
      return spare.bytes == bytes && reinterpret_cast<uintptr_t>(spare.handle) % alignment == 0;
    });
    return spare == spares_.end() ? nullptr : std::exchange(*spare, {}).handle;
  }

  bool KeepSpare(Block block) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    size_t total = block.bytes;
    for (Block spare : spares_) total += spare.bytes;
    Block* vacant = std::ranges::find(spares_, nullptr, &Block::handle);
    if (vacant == spares_.end() || total > kMostSpareBytes) return false;
    *vacant = block;
    return true;
  }

  void FreeSpares() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    for (Block& spare : spares_) {
      if (spare.handle != nullptr) Free(std::exchange(spare, {}));
    }
  }

  MemoryLedger& ledger_ = Ledger();
  std::mutex mutex_;
  std::array<Block, 8> spares_ = {};
};

// A block's owner lies just before it. Blocks are aligned as those of `new` are.
class ChargedResource final : public std::pmr::memory_resource {
  using Owner = decltype(Buffer::owner);

  // Charging for these would cost more than they do.
  static constexpr size_t kTinyBytes = 512;

  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    if (bytes <= kTinyBytes) return operator new(bytes);
    absl::StatusOr<Buffer> buffer = ChargedContext().Allocate(kBufferAlignment + bytes);
    if (!buffer.ok()) throw OutOfMemory(buffer.status());
    new (buffer->handle) Owner(std::move(buffer->owner));
    return static_cast<char*>(buffer->handle) + kBufferAlignment;
  }

  void do_deallocate(void* block, size_t bytes, size_t /*alignment*/) override {
    if (bytes <= kTinyBytes) return operator delete(block);
    const Owner owner =
        std::move(*reinterpret_cast<Owner*>(static_cast<char*>(block) - kBufferAlignment));
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return &other == this; }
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
    const int64_t machine_bytes = MachineBytes();
    const std::shared_ptr<Allocator> heap = CreateHeapAllocator();
    for (MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kPinned}) {
      SetAllocator(kind, heap);
      SetCap(kind, machine_bytes);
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
             .memory_bytes = static_cast<size_t>(Ledger().gauge().Limit()),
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

ChargeTo::ChargeTo(DeviceContext& context) : outer_(std::exchange(charged_context, &context)) {}
ChargeTo::~ChargeTo() { charged_context = outer_; }

DeviceContext& ChargedContext() { return charged_context ? *charged_context : HostContext(); }

std::pmr::memory_resource* ChargedMemory() {
  static absl::NoDestructor<ChargedResource> resource;
  return resource.get();
}

absl::Status CheckHostRoom(int64_t bytes) {
  const MemoryStats stats = ChargedContext().Stats();
  const bool fits = stats.in_use + bytes <= stats.cap;
  if (fits && Ledger().HasRoom(bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("cpu is out of memory: about ", bytes, " bytes are needed, with ", stats.in_use,
                   " in use", fits ? "" : absl::StrCat(" and a cap of ", stats.cap)));
}

}  // namespace plait
