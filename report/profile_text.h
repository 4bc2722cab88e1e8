// Where the time of a run goes, as a table.

#ifndef PLAIT_REPORT_PROFILE_TEXT_H_
#define PLAIT_REPORT_PROFILE_TEXT_H_

#include <string>

#include "absl/types/span.h"
#include "report/inspection.h"

namespace plait {

// "850 ns", "12.5 us", "1.234 s".
std::string TimeText(double nanos);

// "conv1 + 2 more": the first of the user's ops that an op came from.
std::string SourcesText(absl::Span<const SourceOp> sources);

// The slowest ops, and then the slowest types of op.
std::string ProfileText(const Inspection& inspection);

}  // namespace plait

#endif  // PLAIT_REPORT_PROFILE_TEXT_H_
