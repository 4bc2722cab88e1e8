#include <sched.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <latch>
#include <limits>
#include <map>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "device/cpu/cpu_quota.h"
#include "device/cpu/plain_thread_pool.h"
#include "device/cpu/test_thread_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::Each;

// The quota of `group` in a cgroup file system that holds just these files.
std::optional<int> QuotaOf(const std::string& group,
                           const std::map<std::string, std::string>& files) {
  const std::filesystem::path mount = testing::TempDir() + "cgroup";
  std::filesystem::remove_all(mount);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((mount / name).parent_path());
    std::ofstream(mount / name) << text << "\n";
  }
  return CgroupCpuQuota(mount, group);
}

TEST(CpuQuota, IsInWholeProcessorsAndAtLeastOne) {
  EXPECT_EQ(QuotaOf("/", {{"cpu.max", "250000 100000"}}), 2);
  EXPECT_EQ(QuotaOf("/", {{"cpu.max", "1000 100000"}}), 1);
  EXPECT_EQ(QuotaOf("/", {{"cpu.max", "4294967296000 1000"}}), std::numeric_limits<int>::max());
}

TEST(CpuQuota, IsTheTightestOfAGroupAndItsAncestors) {
  const std::map<std::string, std::string> files = {{"cpu.max", "800000 100000"},
                                                    {"a/cpu.max", "300000 100000"},
                                                    {"a/b/cpu.max", "max 100000"},
                                                    {"other/cpu.max", "100000 100000"}};
  EXPECT_EQ(QuotaOf("/a/b", files), 3);
  EXPECT_EQ(QuotaOf("/not/mounted", files), 8);
}

TEST(CpuQuota, ReadsVersionOne) {
  const auto with_quota = [](const std::string& quota) {
    return QuotaOf("/a", {{"cpu/a/cpu.cfs_quota_us", quota}, {"cpu/a/cpu.cfs_period_us", "50000"}});
  };
  EXPECT_EQ(with_quota("200000"), 4);
  EXPECT_EQ(with_quota("-1"), std::nullopt);
}

TEST(CpuQuota, IsAbsentWithoutALimit) {
  EXPECT_EQ(QuotaOf("", {}), std::nullopt);
  for (const char* text : {"max 100000", "", "5 0", "nonsense"}) {
    EXPECT_EQ(QuotaOf("/", {{"cpu.max", text}}), std::nullopt) << text;
  }
}

TEST(AvailableCpus, RespectsAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(AvailableCpus(), 1);
  }).join();
}

std::vector<std::shared_ptr<ThreadPool>> EveryPool() {
  return {ShufflingThreadPool(1),
          ShufflingThreadPool(8),
          PlainThreadPool({.threads = 3, .spin = std::chrono::microseconds(50)}),
          TbbPoolUnlessTsan(1),
          TbbPoolUnlessTsan(2),
          TbbPoolUnlessTsan(8)};
}

TEST(ThreadPool, CallsEachIndexOnce) {
  for (const auto& pool : EveryPool()) {
    for (int count : {0, 1, 2, 100}) {
      std::vector<int> calls(count);
      pool->ParallelFor(count, [&](int i) { ++calls.at(i); });
      EXPECT_THAT(calls, Each(1));
    }
  }
}

// Runs a binary tree of tasks, each of which reads what its parent wrote, and has a loop inside.
void ExpectRunsATree(ThreadPool& pool) {
  constexpr int kTasks = 64;
  std::vector<int> depths(kTasks);
  std::atomic<int> iterations = 0;
  pool.RunTasks(1, [&](int task, TaskSpawner& spawner) {
    depths[task] = depths[task / 2] + 1;
    for (int child : {2 * task, 2 * task + 1}) {
      if (child < kTasks) spawner.Spawn(child);
    }
    pool.ParallelFor(3, [&](int) { ++iterations; });
  });
  EXPECT_THAT(std::vector(depths.begin() + kTasks / 2, depths.end()), Each(6));
  EXPECT_EQ(iterations, 3 * (kTasks - 1));
}

TEST(ThreadPool, RunsTasksForMoreCallersThanItHasThreads) {
  for (const auto& pool : EveryPool()) {
    std::vector<std::jthread> callers(10);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] { pool->Enter([&] { ExpectRunsATree(*pool); }); });
    }
  }
}

TEST(ThreadPool, HandsAnExceptionToTheCallerOnceNoTaskIsRunning) {
  for (const auto& pool : EveryPool()) {
    for (const int thrower : {0, 5}) {
      std::atomic<int> running = 0;
      const auto body = [&](int task, TaskSpawner& spawner) {
        for (int other = 1; task == 0 && other < 8; ++other) spawner.Spawn(other);
        if (task == thrower) throw std::bad_alloc();
        ++running;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        std::atomic<int> iterations = 0;
        pool->ParallelFor(3, [&](int) { ++iterations; });
        EXPECT_EQ(iterations, 3) << "a loop that returns has done its work";
        --running;
      };
      EXPECT_THROW(pool->RunTasks(0, body), std::bad_alloc);
      EXPECT_EQ(running, 0);
      EXPECT_THROW(pool->ParallelFor(4, [](int) { throw std::bad_alloc(); }), std::bad_alloc);
      ExpectRunsATree(*pool);
    }
  }
}

TEST(ThreadPool, ShufflingOneHasAllItsThreadsAtOnce) {
  std::latch all_here(8);
  ShufflingThreadPool(8)->ParallelFor(8, [&](int) { all_here.arrive_and_wait(); });
  EXPECT_TRUE(all_here.try_wait());
}

TEST(ThreadPool, IsSharedByAllWhoAskForTheSameSize) {
  const std::shared_ptr<ThreadPool> pool = SharedThreadPool(3);
  EXPECT_EQ(pool->threads(), 3);
  EXPECT_EQ(SharedThreadPool(3), pool);
  EXPECT_NE(SharedThreadPool(2), pool);
}

TEST(HeapAllocator, HandsALargeBlockOutAgainOnceAndUntouched) {
  constexpr size_t kBytes = 1 << 20;
  const std::shared_ptr<Allocator> heap = CreateHeapAllocator();
  auto* first = static_cast<char*>(heap->Allocate(kBytes, 64));
  first[0] = 'x';
  heap->Deallocate(first, kBytes);
  auto* again = static_cast<char*>(heap->Allocate(kBytes, 64));
  void* other = heap->Allocate(kBytes, 64);
  ASSERT_EQ(again, first);
  EXPECT_EQ(again[0], 'x');
  EXPECT_NE(other, first);
  heap->Deallocate(again, kBytes);
  heap->Deallocate(other, kBytes);
}

#ifndef __SANITIZE_THREAD__  // It cannot see how oneTBB hands a slot from thread to thread.
TEST(SharedThreadPool, GivesNoTwoRunningBodiesTheSameMemory) {
  const std::shared_ptr<ThreadPool> pool = SharedThreadPool(2);
  std::atomic<int> stamps = 0, clashes = 0;
  const auto stamp = [&](int /*index*/) {
    EXPECT_EQ(pool->ThreadMemory(size_t{1} << 30), nullptr);
    auto* word = static_cast<volatile int*>(pool->ThreadMemory(1 << 20));
    ASSERT_NE(word, nullptr);
    const int mine = ++stamps;
    *word = mine;
    std::this_thread::yield();
    clashes += *word == mine ? 0 : 1;
  };
  std::vector<std::jthread> callers;
  while (callers.size() < 4) {
    callers.emplace_back([&] {
      for (int i = 0; i < 100; ++i) pool->ParallelFor(3, stamp);
    });
  }
  callers.clear();
  EXPECT_EQ(stamps, 1200);
  EXPECT_EQ(clashes, 0);
}
#endif

}  // namespace
}  // namespace plait
