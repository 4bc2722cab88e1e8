// Looks for what is wrong with the numbers of a run.

#ifndef PLAIT_API_CHECK_REPORT_H_
#define PLAIT_API_CHECK_REPORT_H_

#include "api/rehearsal.h"
#include "api/session.h"

namespace plait {

// As `Function::Check`. If the function is dynamic, the rehearsal was watched for NaNs.
absl::StatusOr<CheckReport> CheckOf(const Rehearsal& rehearsal);

}  // namespace plait

#endif  // PLAIT_API_CHECK_REPORT_H_
