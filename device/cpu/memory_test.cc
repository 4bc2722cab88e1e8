#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/cpu/cpu_platform.h"
#include "device/cpu/memory_ledger.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::HasSubstr;

constexpr int64_t kMiB = 1 << 20;

// Files that stand in for /proc and for the mount of cgroups.
class FakeMachine : public testing::Test {
 protected:
  FakeMachine() {
    std::filesystem::remove_all(root_);
    SetAvailable(1000);
    SetResident(1000);
  }

  template <typename... Pieces>
  void Write(const std::string& name, const Pieces&... pieces) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << absl::StrCat(pieces...) << "\n";
  }
  void SetAvailable(int64_t mib, int64_t swap_mib = 0) const {
    Write("proc/meminfo", "MemFree: 1 kB\nMemAvailable: ", mib * 1024,
          " kB\nSwapFree: ", swap_mib * 1024, " kB");
  }
  void SetResident(int64_t mib) const {
    Write("proc/self/status", "Name:\ta b\nRssAnon:\t", mib * 1024, " kB\nVmSwap:\t0 kB");
  }
  MemoryGauge Gauge(const std::string& group = "/") const {
    return {root_ / "proc", root_ / "cgroup", group};
  }
  // Its reserve is 8 MiB, and it reads the gauge after each 2 MiB.
  MemoryLedger Ledger(bool overcommits = false) const {
    Write("cgroup/memory.max", 256 * kMiB);
    return MemoryLedger(Gauge(), overcommits);
  }

 private:
  const std::filesystem::path root_ = testing::TempDir() + "machine";
};

// Pages that nothing has touched.
class FreshBlock {
 public:
  explicit FreshBlock(int64_t mib)
      : bytes_(mib * kMiB),
        mapping_(mmap(nullptr, bytes_ + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        begin_(static_cast<char*>(mapping_) +
               -reinterpret_cast<uintptr_t>(mapping_) % kHugePageBytes) {}
  ~FreshBlock() { munmap(mapping_, bytes_ + kHugePageBytes); }

  bool Enter(MemoryLedger& ledger) const { return ledger.Admit(begin_, bytes_); }
  void Leave(MemoryLedger& ledger) const { ledger.Release(begin_, bytes_); }
  void Touch() const { std::memset(begin_, 1, bytes_); }

 private:
  int64_t bytes_;
  void* mapping_;
  char* begin_;
};

TEST_F(FakeMachine, WithoutALimitItsFreeMemoryAndSwapAreAvailable) {
  Write("cgroup/memory.max", "max");
  Write("cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  SetAvailable(100, 20);
  EXPECT_EQ(Gauge().Limit(), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  EXPECT_EQ(Gauge().Available(), 120 * kMiB);
}

TEST_F(FakeMachine, TheFullestOfAGroupAndItsAncestorsDecides) {
  Write("cgroup/a/b/memory.max", 100 * kMiB);
  Write("cgroup/a/b/memory.current", 10 * kMiB);
  Write("cgroup/a/memory.max", 300 * kMiB);
  Write("cgroup/a/memory.current", 280 * kMiB);
  Write("cgroup/a/memory.stat", "anon 5\ninactive_file ", 7 * kMiB, "\nactive_file ", 3 * kMiB);
  Write("cgroup/other/memory.max", kMiB);
  EXPECT_EQ(Gauge("/a/b").Limit(), 100 * kMiB);
  EXPECT_EQ(Gauge("/a/b").Available(), 30 * kMiB);
  SetAvailable(25);
  EXPECT_EQ(Gauge("/a/b").Available(), 25 * kMiB);
}

TEST_F(FakeMachine, VersionOneOfCgroupsIsRead) {
  Write("cgroup/memory/a/memory.limit_in_bytes", 100 * kMiB);
  Write("cgroup/memory/a/memory.usage_in_bytes", 90 * kMiB);
  Write("cgroup/memory/a/memory.stat", "inactive_file 1\nactive_file 1\ntotal_inactive_file ",
        20 * kMiB, "\ntotal_active_file 0");
  EXPECT_EQ(Gauge("/a").Limit(), 100 * kMiB);
  EXPECT_EQ(Gauge("/a").Available(), 30 * kMiB);
}

TEST_F(FakeMachine, CachesThatTheKernelCanTakeBackAreAvailable) {
  SetAvailable(100);
  Write("proc/spl/kstat/zfs/arcstats", "name type data\nc_min  4  ", 10 * kMiB, "\nsize  4  ",
        60 * kMiB);
  EXPECT_EQ(Gauge().Available(), 150 * kMiB);
  Write("cgroup/new/memory.max", 100 * kMiB);
  Write("cgroup/new/memory.current", 100 * kMiB);
  Write("cgroup/new/memory.stat", "slab_reclaimable ", 40 * kMiB, "\nslab_unreclaimable ", kMiB);
  EXPECT_EQ(Gauge("/new").Available(), 40 * kMiB);
  Write("cgroup/memory/old/memory.limit_in_bytes", 100 * kMiB);
  Write("cgroup/memory/old/memory.usage_in_bytes", 100 * kMiB);
  Write("cgroup/memory/old/memory.kmem.usage_in_bytes", 30 * kMiB);
  EXPECT_EQ(Gauge("/old").Available(), 30 * kMiB);
}

TEST_F(FakeMachine, AGroupHasTheSwapThatItMayUse) {
  SetAvailable(1000, 50);
  Write("cgroup/new/a/memory.max", 100 * kMiB);
  Write("cgroup/new/a/memory.current", 90 * kMiB);
  EXPECT_EQ(Gauge("/new/a").Available(), 60 * kMiB);
  Write("cgroup/new/memory.swap.max", 30 * kMiB);
  Write("cgroup/new/memory.swap.current", 10 * kMiB);
  EXPECT_EQ(Gauge("/new/a").Available(), 30 * kMiB);

  Write("cgroup/memory/old/memory.limit_in_bytes", 100 * kMiB);
  Write("cgroup/memory/old/memory.usage_in_bytes", 90 * kMiB);
  EXPECT_EQ(Gauge("/old").Available(), 60 * kMiB);
  Write("cgroup/memory/old/memory.memsw.limit_in_bytes", 130 * kMiB);
  Write("cgroup/memory/old/memory.memsw.usage_in_bytes", 95 * kMiB);
  EXPECT_EQ(Gauge("/old").Available(), 35 * kMiB);
  Write("cgroup/memory/old/memory.swappiness", 0);
  EXPECT_EQ(Gauge("/old").Available(), 10 * kMiB);
}

TEST_F(FakeMachine, AGroupMayBeResized) {
  MemoryLedger ledger = Ledger();
  EXPECT_FALSE(ledger.HasRoom(500 * kMiB));
  Write("cgroup/memory.max", 600 * kMiB);
  EXPECT_TRUE(ledger.HasRoom(500 * kMiB));
  Write("cgroup/memory.max", 100 * kMiB);
  EXPECT_FALSE(ledger.HasRoom(200 * kMiB));
}

TEST_F(FakeMachine, ALedgerThatOvercommitsRefusesNothing) {
  MemoryLedger ledger = Ledger(/*overcommits=*/true);
  SetAvailable(0);
  EXPECT_TRUE(FreshBlock(24).Enter(ledger));
  EXPECT_TRUE(ledger.HasRoom(500 * kMiB));
}

TEST_F(FakeMachine, BlocksThatAreStillUntouchedCountAgainstWhatIsAvailable) {
  MemoryLedger ledger = Ledger();
  SetAvailable(48);
  const FreshBlock first(24), too_large(18), fits(16);
  EXPECT_TRUE(first.Enter(ledger));
  EXPECT_FALSE(too_large.Enter(ledger));
  EXPECT_TRUE(fits.Enter(ledger));
  EXPECT_FALSE(ledger.HasRoom(4 * kMiB));
  first.Leave(ledger);
  EXPECT_TRUE(too_large.Enter(ledger));
}

TEST_F(FakeMachine, ABlockThatHasBeenTouchedIsNotCountedTwice) {
  for (const bool tells_what_is_resident : {true, false}) {
    if (!tells_what_is_resident) Write("proc/self/status", "Name:\ta b");
    MemoryLedger ledger = Ledger();
    SetAvailable(48);
    const FreshBlock first(24), second(16);
    EXPECT_TRUE(first.Enter(ledger));
    first.Touch();
    SetAvailable(24);
    EXPECT_TRUE(second.Enter(ledger));
  }
}

TEST_F(FakeMachine, SmallBlocksAddUp) {
  MemoryLedger ledger = Ledger();
  SetAvailable(48);
  SetResident(0);
  int64_t admitted = 0;
  while (admitted < 100 * kMiB && ledger.Admit(nullptr, 64 << 10)) admitted += 64 << 10;
  EXPECT_GE(admitted, 39 * kMiB);
  EXPECT_LE(admitted, 42 * kMiB);
}

TEST_F(FakeMachine, WhatWasGivenBackIsAskedForAgain) {
  MemoryLedger ledger = Ledger();
  const FreshBlock block(24);
  EXPECT_TRUE(block.Enter(ledger));
  block.Leave(ledger);
  SetAvailable(20);
  EXPECT_FALSE(block.Enter(ledger));
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They would touch a shadow.
TEST(HostMemory, ContextsTogetherGetNoMoreThanThereIs) {
  const int64_t available = MemoryGauge("/proc", "", "").Available();
  std::vector<Buffer> untouched;
  for (int i = 0; i < 16; ++i) {
    untouched.push_back(CreateCpuContext()->Allocate(available / 8).value_or(Buffer()));
  }
  EXPECT_EQ(untouched.back().handle, nullptr);
}

TEST(HostMemory, AForkedChildCanAllocateWhateverOtherThreadsWereDoing) {
  constexpr size_t kBytes = 256 << 10;
  const std::shared_ptr<Allocator> heap = CreateHeapAllocator();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) heap->Deallocate(heap->Allocate(kBytes, 64), kBytes);
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(heap->Allocate(kBytes, 64) != nullptr ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}
#endif

TEST(ChargedMemory, ComesFromTheContextOfTheInnermostScopeAndMayOutliveIt) {
  const std::shared_ptr<DeviceContext> context = CreateCpuContext();
  context->SetCap(MemoryKind::kDevice, kMiB);
  std::pmr::vector<char> kept(ChargedMemory());
  {
    const ChargeTo charge(*context);
    kept.resize(kMiB / 2);
    const absl::Status refusal = CatchOutOfMemory([&] {
      kept.resize(kMiB);
      return absl::OkStatus();
    });
    EXPECT_THAT(refusal.message(), HasSubstr("a cap of 1048576"));
    EXPECT_TRUE(CheckHostRoom(kMiB / 4).ok());
    EXPECT_TRUE(absl::IsResourceExhausted(CheckHostRoom(kMiB)));
  }
  EXPECT_EQ(&ChargedContext(), &HostContext());
  EXPECT_GE(context->Stats().in_use, kMiB / 2);
  kept = std::pmr::vector<char>(ChargedMemory());
  EXPECT_EQ(context->Stats().in_use, 0);
}

}  // namespace
}  // namespace plait
