// How many processors this process may keep busy.

#ifndef PLAIT_DEVICE_CPU_CPU_QUOTA_H_
#define PLAIT_DEVICE_CPU_CPU_QUOTA_H_

#include <optional>
#include <string>

namespace plait {

// The smaller of the affinity mask and the control group's quota, and at least 1.
int AvailableCpus();

// The tightest quota on `group` and its ancestors under the cgroup file system at `mount`, in whole
// processors. Reads both versions of cgroups.
std::optional<int> CgroupCpuQuota(const std::string& mount, const std::string& group);

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_CPU_QUOTA_H_
