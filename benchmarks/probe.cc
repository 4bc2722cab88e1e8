// Measures one property of the machine, and prints it as a number.
//
//   probe flops THREADS            float32 FLOP/s, in fused multiply-adds on registers
//   probe bandwidth THREADS BYTES  bytes/s, reading a working set of that size again and again
//   probe latency                  seconds for a cache line to go to another core and come back

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <functional>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "glog/logging.h"
#include "hwy/aligned_allocator.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/probe.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace plait::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// More independent chains than latency times ports on any core, and few enough for 16 registers.
constexpr size_t kChains = 12;
constexpr hn::ScalableTag<float> kTag;
using Chains = std::array<hn::Vec<decltype(kTag)>, kChains>;

// Replaces each chain with `step(chain, position)`, `rounds` times. The positions count up from 0.
template <typename Step>
HWY_INLINE void Advance(size_t rounds, const Step& step) {
  Chains chains;
  for (size_t i = 0; i < kChains; ++i) chains[i] = hn::Iota(kTag, i);
  for (size_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (size_t i = 0; i < kChains; ++i) chains[i] = step(chains[i], round * kChains + i);
  }
  for (const auto& chain : chains) hwy::PreventElision(hn::ReduceSum(kTag, chain));
}

// Returns the number of floating-point operations done.
size_t MultiplyAdd() {
  constexpr size_t kRounds = 1 << 20;
  const auto half = hn::Set(kTag, 0.5f);
  Advance(kRounds, [&](auto chain, size_t) HWY_ATTR { return hn::MulAdd(chain, half, half); });
  return 2 * kRounds * kChains * hn::Lanes(kTag);
}

// Returns the number of bytes read.
size_t Read(const float* data, size_t size) {
  const size_t lanes = hn::Lanes(kTag);
  const size_t rounds = size / (kChains * lanes);
  Advance(rounds, [&](auto chain, size_t position)
                      HWY_ATTR { return hn::Add(chain, hn::Load(kTag, data + position * lanes)); });
  return rounds * kChains * lanes * sizeof(float);
}

}  // namespace
}  // namespace plait::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait {
namespace {

HWY_EXPORT(MultiplyAdd);
HWY_EXPORT(Read);

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Runs `body(i)` on a thread pinned to the i-th processor that this process may use.
void OnEachProcessor(int count, const std::function<void(int)>& body) {
  cpu_set_t allowed;
  PCHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
  CHECK_LE(count, CPU_COUNT(&allowed));
  std::vector<std::jthread> threads;
  for (int cpu = 0, index = 0; index < count; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    threads.emplace_back([&body, cpu, i = index++] {
      cpu_set_t only{};
      CPU_SET(cpu, &only);
      PCHECK(sched_setaffinity(0, sizeof(only), &only) == 0);
      body(i);
    });
  }
}

// The most units per second that all threads reach at once. `work(i)` returns the units it did.
double PeakRate(int threads, const std::function<size_t(int)>& work) {
  constexpr int kTrials = 10;
  constexpr double kTrialSeconds = 0.01;
  std::atomic<size_t> units = 0;
  double best = 0;
  Clock::time_point start = Clock::now();
  std::barrier end_of_trial(threads, [&]() noexcept {
    best = std::max(best, static_cast<double>(units.exchange(0)) / SecondsSince(start));
    start = Clock::now();
  });
  OnEachProcessor(threads, [&](int i) {
    for (int trial = 0; trial < kTrials; ++trial) {
      size_t done = 0;
      while (SecondsSince(start) < kTrialSeconds) done += work(i);
      units += done;
      end_of_trial.arrive_and_wait();
    }
  });
  return best;
}

double Flops(int threads) {
  return PeakRate(threads, [](int) { return HWY_DYNAMIC_DISPATCH(MultiplyAdd)(); });
}

double Bandwidth(int threads, size_t bytes) {
  // A smaller share would take less time to read than the clock does.
  constexpr size_t kSmallestShare = 64 << 10;
  const size_t size = std::max(bytes / threads, kSmallestShare) / sizeof(float);
  const std::vector shares(threads, hwy::AlignedVector<float>(size, 1.0f));
  return PeakRate(threads,
                  [&](int i) { return HWY_DYNAMIC_DISPATCH(Read)(shares[i].data(), size); });
}

double Latency() {
  constexpr int kRoundTrips = 500;
  std::array<std::array<double, 15>, 2> samples{};
  alignas(HWY_ALIGNMENT) std::atomic<int> turn = 0;
  OnEachProcessor(2, [&](int self) {
    for (double& sample : samples[self]) {
      const Clock::time_point start = Clock::now();
      for (int trip = 0; trip < kRoundTrips; ++trip) {
        while (turn.load(std::memory_order_acquire) != self) {
        }
        turn.store(1 - self, std::memory_order_release);
      }
      sample = SecondsSince(start) / kRoundTrips;
    }
  });
  std::ranges::sort(samples[0]);
  return samples[0][samples[0].size() / 2];
}

}  // namespace
}  // namespace plait

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() == 2 && args[0] == "flops") {
    std::cout << plait::Flops(std::stoi(args[1])) << '\n';
  } else if (args.size() == 3 && args[0] == "bandwidth") {
    std::cout << plait::Bandwidth(std::stoi(args[1]), std::stoull(args[2])) << '\n';
  } else if (args.size() == 1 && args[0] == "latency") {
    std::cout << plait::Latency() << '\n';
  } else {
    std::cerr << "usage: probe flops THREADS | bandwidth THREADS BYTES | latency\n";
    return 2;
  }
  return 0;
}
#endif  // HWY_ONCE
