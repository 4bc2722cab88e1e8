// Finds the control groups whose limits bind this process.

#ifndef PLAIT_DEVICE_CPU_CONTROL_GROUP_H_
#define PLAIT_DEVICE_CPU_CONTROL_GROUP_H_

#include <string>
#include <string_view>
#include <vector>

namespace plait {

inline constexpr char kCgroupMount[] = "/sys/fs/cgroup";

// The path of this process's group for `controller`, in either version of cgroups.
std::string OwnGroup(std::string_view controller);

// `group`, then each of its ancestors. The root is "".
std::vector<std::string> GroupAndAncestors(std::string group);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_CONTROL_GROUP_H_
