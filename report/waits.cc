#include "report/waits.h"

#include <algorithm>

namespace plait {
namespace {

// The first with a kernel, going from `begin` to `end`, or else `begin`.
int FirstAtWork(const Plan& plan, int begin, int end) {
  const int direction = begin < end ? 1 : -1;
  for (int step = begin; step != end; step += direction) {
    if (plan.steps[step].kernel != nullptr) return step;
  }
  return begin;
}

}  // namespace

std::vector<StepWait> WaitsOf(const Plan& plan) {
  std::vector<StepWait> waits;
  for (int index = 0; index < std::ssize(plan.strands); ++index) {
    const Strand& earlier = plan.strands[index];
    for (int successor : earlier.successors) {
      const Strand& later = plan.strands[successor];
      const char* kind = earlier.stream == kHostStream                ? "order"
                         : later.stream == kHostStream                ? "fence"
                         : std::ranges::count(later.waits, index) > 0 ? "event"
                                                                      : nullptr;
      if (kind == nullptr) continue;
      waits.push_back({FirstAtWork(plan, earlier.end - 1, earlier.begin - 1),
                       FirstAtWork(plan, later.begin, later.end), kind});
    }
  }
  return waits;
}

}  // namespace plait
