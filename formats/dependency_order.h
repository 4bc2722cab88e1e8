// Orders the ops of a graph whose variables are each assigned once.

#ifndef PLAIT_FORMATS_DEPENDENCY_ORDER_H_
#define PLAIT_FORMATS_DEPENDENCY_ORDER_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

// Puts each op after those whose results it reads. Ops that are in such an order already stay in
// it. Refuses a cycle, and a variable that two ops assign. `nested_reads` has, for each op, the
// variables that its nested blocks read.
absl::Status SortByDependencies(std::vector<Op>& ops, absl::Span<const Strings> nested_reads);

}  // namespace plait

#endif  // PLAIT_FORMATS_DEPENDENCY_ORDER_H_
