// The Function that a session hands out: a plan cache, behind checks on what callers pass.

#ifndef PLAIT_API_PLANNED_FUNCTION_H_
#define PLAIT_API_PLANNED_FUNCTION_H_

#include <memory>
#include <string>
#include <vector>

#include "api/session.h"
#include "executor/plan_cache.h"

namespace plait {

// `program` holds `block`. It and `context`, where strided inputs are copied, outlive the function.
std::unique_ptr<Function> MakeFunction(const Program& program, const Block& block,
                                       std::vector<std::string> output_names,
                                       std::unique_ptr<PlanCache> plans, DeviceContext& context);

}  // namespace plait

#endif  // PLAIT_API_PLANNED_FUNCTION_H_
