// Shows that a session can be left running: its memory while many threads make a million checked
// runs, and then the processor time that it uses while idle. It fails on a wrong result, a hang, or
// memory that is not given back.

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "device/error.h"
#include "tests/load.h"

namespace plait {
namespace {

int64_t ResidentKiB() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

int64_t HeapKiB() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd) / 1024;
}

rusage UsageSoFar() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

int64_t ProcessorMicros(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 + usage.ru_utime.tv_usec +
         usage.ru_stime.tv_usec;
}

void Idle() {
  // Workers spin for a moment before they sleep.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const rusage before = UsageSoFar();
  std::this_thread::sleep_for(std::chrono::seconds(5));
  const rusage after = UsageSoFar();
  absl::PrintF("idle for 5 s: %d us of processor time, and %d wake-ups besides this thread's\n",
               ProcessorMicros(after) - ProcessorMicros(before),
               after.ru_nvcsw - before.ru_nvcsw - 1);
}

absl::Status Soak(int callers, int64_t runs, uint64_t seed) {
  constexpr int kReports = 10;
  constexpr int64_t kWarmingRuns = 20'000;
  // The C library's caches for each thread count as in use. A byte a run would pass this.
  constexpr int64_t kMostGrowthKiB = 512;
  Load load({}, (kWarmingRuns + runs) / 40, std::filesystem::temp_directory_path());
  RETURN_IF_ERROR(load.Apply(callers, kWarmingRuns, seed));
  RETURN_IF_ERROR(load.Audit());
  const int64_t start = load.runs(), heap_before = HeapKiB();

  int reports = 0;
  const auto report = [&] {
    if ((load.runs() - start) * kReports < (reports + 1) * runs) return;
    ++reports;
    absl::PrintF("%8d runs: %6d KiB resident, %6d KiB of heap in use\n", load.runs() - start,
                 ResidentKiB(), HeapKiB());
    std::fflush(stdout);
  };
  RETURN_IF_ERROR(load.Apply(callers, runs, seed + 1, {}, report));
  report();
  RETURN_IF_ERROR(load.Audit());
  const int64_t heap_after = HeapKiB();
  absl::PrintF("%s\nheap in use once memory is released: %d KiB before, and %d KiB after\n",
               load.Summary(), heap_before, heap_after);
  if (heap_after - heap_before > kMostGrowthKiB) return Invalid("the heap has grown");
  Idle();
  return absl::OkStatus();
}

}  // namespace
}  // namespace plait

int main(int argc, char** argv) {
  int callers = 8;
  int64_t runs = 1'000'000;
  uint64_t seed = 0;
  CLI::App app("Puts one session under a long and checked load.");
  app.add_option("--callers", callers, "threads that share the session")
      ->check(CLI::PositiveNumber);
  app.add_option("--runs", runs, "after 20,000 to warm up")->check(CLI::PositiveNumber);
  app.add_option("--seed", seed);
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = plait::Soak(callers, runs, seed);
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
