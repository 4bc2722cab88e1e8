// Reads how much memory this process may have, from the machine and from its control groups.

#ifndef PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_
#define PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

// Thread-safe. All figures are in bytes.
class MemoryGauge {
 public:
  // For a process in `group`, where `proc` and `cgroups` are the mounts of those file systems.
  // Reads both versions of cgroups.
  MemoryGauge(std::string proc, const std::string& cgroups, const std::string& group);

  // The machine's memory, or the tightest limit on the group and its ancestors.
  int64_t limit() const { return limit_; }

  // What it could take now, before the kernel has to kill. Cached files count as free, and so does
  // the machine's free swap.
  int64_t Available() const;

  // What it has touched, other than files.
  int64_t Resident() const;

 private:
  struct LimitedGroup {
    int64_t limit;
    std::string usage_file;
    std::string stat_file;
    std::string_view stat_prefix;  // Of the figures that take in the groups below.
  };

  std::string proc_;
  int64_t limit_;
  std::vector<LimitedGroup> groups_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_
