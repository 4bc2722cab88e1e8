#include "device/cpu/cpu_quota.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

namespace plait {
namespace {

// The path of this process's group for the cpu controller.
std::string OwnGroup() {
  std::ifstream file("/proc/self/cgroup");
  std::string unified;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (absl::c_linear_search(absl::StrSplit(fields[1], ','), "cpu")) return fields[2];
    if (fields[1].empty()) unified = fields[2];
  }
  return unified;
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& mount, const std::string& group) {
  std::optional<int> tightest;
  for (std::string path = group;; path.erase(path.rfind('/'))) {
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
    if (path.find('/') == std::string::npos) return tightest;
  }
}

int AvailableCpus() {
  cpu_set_t mask;
  const int allowed =
      sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : CPU_SETSIZE;
  return std::min(allowed, CgroupCpuQuota("/sys/fs/cgroup", OwnGroup()).value_or(allowed));
}

}  // namespace plait
