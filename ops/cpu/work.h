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

inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Part `part` of [0, count), cut evenly at multiples of `unit`.
inline Range Share(int64_t count, int64_t part, int64_t parts, int64_t unit = 1) {
  if (parts == 1) return {0, count};
  const int64_t units = DivideUp(count, unit);
  return {std::min(units * part / parts * unit, count),
          std::min(units * (part + 1) / parts * unit, count)};
}

// Calls `body(0)` to `body(tasks - 1)`, directly if there is only one.
template <typename Body>
void RunTasks(const KernelArgs& args, int tasks, Body body) {
  if (tasks == 1) return body(0);
  args.pool->ParallelFor(tasks, body);
}

}  // namespace plait::cpu

#endif  // PLAIT_OPS_CPU_WORK_H_
