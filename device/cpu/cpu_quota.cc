#include "device/cpu/cpu_quota.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

#include "device/cpu/control_group.h"

namespace plait {

std::optional<int> CgroupCpuQuota(const std::string& mount, const std::string& group) {
  std::optional<int> tightest;
  for (const std::string& path : GroupAndAncestors(group)) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(mount + path + "/cpu.max") >> quota >> period)) {
      const std::string folder = mount + "/cpu" + path;
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) {
      const int cpus = static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX));
      tightest = std::min(tightest.value_or(cpus), cpus);
    }
  }
  return tightest;
}

int AvailableCpus() {
  cpu_set_t mask;
  const int allowed =
      sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : CPU_SETSIZE;
  return std::min(allowed, CgroupCpuQuota(kCgroupMount, OwnGroup("cpu")).value_or(allowed));
}

}  // namespace plait
