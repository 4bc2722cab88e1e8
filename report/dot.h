// The graphs of an inspection in the DOT language, for Graphviz.

#ifndef PLAIT_REPORT_DOT_H_
#define PLAIT_REPORT_DOT_H_

#include <string>
#include <string_view>

#include "report/inspection.h"

namespace plait {

inline constexpr std::string_view kDotOpening = "digraph plait {";

// Steps are coloured by stream, and events are dashed. Constants and state that is read are left
// out. A name appears only within a quoted label.
std::string DotOf(const Inspection& inspection);

}  // namespace plait

#endif  // PLAIT_REPORT_DOT_H_
