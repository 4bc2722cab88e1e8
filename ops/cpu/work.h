// How long work takes on one core, and how it is shared between several.

#ifndef PLAIT_OPS_CPU_WORK_H_
#define PLAIT_OPS_CPU_WORK_H_

#include <algorithm>
#include <cstdint>

#include "device/cpu/thread_pool.h"
#include "ops/kernel.h"

namespace plait::cpu {

// Fixed rates, not measured ones, so that a plan and its bits never depend on timing.
inline double EstimateNanos(const Cost& cost) {
  constexpr double kCallNanos = 10;
  constexpr double kFlopsPerNano = 150;
  constexpr double kBytesPerNano = 80;
  return kCallNanos + cost.flops / kFlopsPerNano + cost.bytes / kBytesPerNano;
}

// A fork and join costs a microsecond or two, so each task must be worth more than that.
inline int TasksFor(const Cost& cost, int threads) {
  constexpr double kLeastTaskNanos = 2000;
  return static_cast<int>(std::clamp<double>(EstimateNanos(cost) / kLeastTaskNanos, 1, threads));
}

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin, end;
};

// A cache line, in bytes and in 32-bit words. What a task writes is kept to lines of its own.
inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineWords = kLineBytes / 4;

inline int64_t PaddedToLines(int64_t words) { return DivideUp(words, kLineWords) * kLineWords; }

// Part `part` of [0, count), cut evenly at multiples of `unit`.
inline Range Share(int64_t count, int64_t part, int64_t parts, int64_t unit = 1) {
  if (parts == 1) return {0, count};
  const int64_t units = DivideUp(count, unit);
  return {std::min(units * part / parts * unit, count),
          std::min(units * (part + 1) / parts * unit, count)};
}

// Calls `body(piece)` for each piece of `whole`, of at most `most`.
template <typename Body>
void InPieces(Range whole, int64_t most, Body body) {
  for (int64_t i = whole.begin; i < whole.end; i += most)
    body(Range{i, std::min(i + most, whole.end)});
}

// Calls `body(whole, part)` for each piece of `size` out of `count` that `range` has a part of.
template <typename Body>
void ForEachOverlap(Range range, int64_t size, int64_t count, Body body) {
  for (int64_t i = range.begin / size * size; i < range.end; i += size) {
    body(Range{i, std::min(i + size, count)},
         Range{std::max(i, range.begin), std::min(i + size, range.end)});
  }
}

// The divisor of `tasks` with the least `cost(divisor)`, or the smallest of several.
template <typename CostOfParts>
int CheapestDivisor(int tasks, CostOfParts cost) {
  int best = 1;
  for (int parts = 2; parts <= tasks; ++parts) {
    if (tasks % parts == 0 && cost(parts) < cost(best)) best = parts;
  }
  return best;
}

// Calls `body(0)` to `body(tasks - 1)`, directly if there is only one.
template <typename Body>
void RunTasks(const KernelArgs& args, int tasks, Body body) {
  if (tasks == 1) return body(0);
  args.pool->ParallelFor(tasks, body);
}

// `count` elements that one of `RunTasks` uses only while it runs: its thread's own if there are
// any, or else its share of the kernel's scratch. Another core may have been the last to write
// those, and taking them from its cache can cost more than the work.
template <typename T = float>
T* TaskScratch(const KernelArgs& args, int task, int tasks, int64_t count) {
  void* own = tasks > 1 ? args.pool->ThreadMemory(count * sizeof(T)) : nullptr;
  return own ? static_cast<T*>(own) : static_cast<T*>(args.scratch) + task * count;
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_WORK_H_
