// Reads how much memory this process may have, from the machine and from its control groups.

#ifndef PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_
#define PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plait {

// The machine's memory and swap together.
int64_t MachineBytes();

// Thread-safe. All figures are in bytes, and are read anew each time, since a container may be
// resized. Where it cannot tell, it errs towards more.
class MemoryGauge {
 public:
  // For a process in `group`, where `proc` and `cgroups` are the mounts of those file systems.
  // Reads both versions of cgroups.
  MemoryGauge(std::string proc, std::string cgroups, const std::string& group);

  // The machine's memory, or the tightest limit on the group and its ancestors, without swap.
  int64_t Limit() const;

  // What it could take now, before the kernel has to kill. The kernel's caches count as free, and
  // so does the swap that it may use.
  int64_t Available() const;

  // What it has touched, other than files.
  std::optional<int64_t> Resident() const;

 private:
  std::string proc_;
  std::string cgroups_;
  std::vector<std::string> groups_;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_CPU_MEMORY_GAUGE_H_
