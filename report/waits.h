// The edges between a plan's strands, as edges between steps.

#ifndef PLAIT_REPORT_WAITS_H_
#define PLAIT_REPORT_WAITS_H_

#include <vector>

#include "executor/plan.h"

namespace plait {

struct StepWait {
  int from;  // The last step of the earlier strand that has a kernel, if any has.
  int to;    // Likewise the first of the later.
  // "event": a stream waits for another. "fence": the host waits for a stream. "order": a strand
  // follows one of the host.
  const char* kind;
};

// Those within one stream are left out.
std::vector<StepWait> WaitsOf(const Plan& plan);

}  // namespace plait

#endif  // PLAIT_REPORT_WAITS_H_
