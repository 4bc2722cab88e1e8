// The bound on all recursion over a program's blocks.

#ifndef PLAIT_FORMATS_NESTING_H_
#define PLAIT_FORMATS_NESTING_H_

#include <string_view>

#include "device/error.h"

namespace plait {

// The most blocks that may lie around a nested one.
inline constexpr int kDeepestNesting = 64;

inline absl::Status NestedTooDeeply(std::string_view what) {
  return Unsupported(what, " are nested more than ", kDeepestNesting, " deep");
}

}  // namespace plait

#endif  // PLAIT_FORMATS_NESTING_H_
