// The process's environment variables, of which one with raised privileges sees none.

#ifndef PLAIT_DEVICE_ENVIRONMENT_H_
#define PLAIT_DEVICE_ENVIRONMENT_H_

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"

namespace plait {

// Empty if it is not set.
inline std::string_view Setting(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

// Those of PATH that are absolute. Any other would load code from wherever the process runs.
inline std::vector<std::string> ProgramFolders() {
  return absl::StrSplit(Setting("PATH"), ':',
                        [](std::string_view folder) { return folder.starts_with('/'); });
}

}  // namespace plait

#endif  // PLAIT_DEVICE_ENVIRONMENT_H_
