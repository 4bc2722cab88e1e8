#include "device/cpu/control_group.h"

#include <fstream>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

namespace plait {

std::string OwnGroup(std::string_view controller) {
  std::ifstream file("/proc/self/cgroup");
  std::string unified;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (absl::c_linear_search(absl::StrSplit(fields[1], ','), controller)) return fields[2];
    if (fields[1].empty()) unified = fields[2];
  }
  return unified;
}

std::vector<std::string> GroupAndAncestors(std::string group) {
  if (group.ends_with('/')) group.pop_back();
  std::vector<std::string> groups = {group};
  while (group.find('/') != std::string::npos) groups.push_back(group.erase(group.rfind('/')));
  return groups;
}

}  // namespace plait
