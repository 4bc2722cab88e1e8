#include "device/cpu/memory_gauge.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "device/cpu/control_group.h"

namespace plait {
namespace {

constexpr int64_t kKiB = 1024;
// Version 1 of cgroups spells "no limit" as a number near the largest.
constexpr int64_t kUnlimited = int64_t{1} << 60;

int64_t NumberIn(const std::string& path, int64_t otherwise) {
  int64_t number = 0;
  return std::ifstream(path) >> number ? std::min(number, kUnlimited) : otherwise;
}

// The last number on each line of a file, by the line's first word.
class Figures {
 public:
  explicit Figures(const std::string& path) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const auto words = absl::StrSplit(line, absl::ByAnyChar(" \t"));
      for (std::string_view word : words) {
        if (int64_t number = 0; absl::SimpleAtoi(word, &number))
          figures_[std::string(*words.begin())] = number;
      }
    }
  }

  bool Has(std::string_view key) const { return figures_.contains(key); }
  int64_t operator[](std::string_view key) const {
    return Has(key) ? figures_.find(key)->second : 0;
  }

 private:
  std::map<std::string, int64_t, std::less<>> figures_;
};

// What one group leaves of memory, of swap, and of both together.
struct GroupRoom {
  int64_t memory = kUnlimited;
  int64_t swap = kUnlimited;
  int64_t both = kUnlimited;
};

// `files` is how the names of the group's files begin.
GroupRoom RoomInVersion2(const std::string& files) {
  const int64_t limit = NumberIn(files + "max", kUnlimited);
  GroupRoom room = {.swap = NumberIn(files + "swap.max", kUnlimited) -
                            NumberIn(files + "swap.current", 0)};
  if (limit == kUnlimited) return room;
  const Figures stat(files + "stat");
  const int64_t cached = stat["active_file"] + stat["inactive_file"] + stat["slab_reclaimable"];
  room.memory = limit - NumberIn(files + "current", 0) + cached;
  return room;
}

GroupRoom RoomInVersion1(const std::string& files) {
  const int64_t limit = NumberIn(files + "limit_in_bytes", kUnlimited);
  if (limit == kUnlimited) return {};
  const Figures stat(files + "stat");
  const int64_t cached = stat["total_active_file"] + stat["total_inactive_file"] +
                         NumberIn(files + "kmem.usage_in_bytes", 0);
  return {.memory = limit - NumberIn(files + "usage_in_bytes", 0) + cached,
          .swap = NumberIn(files + "swappiness", 1) == 0 ? 0 : kUnlimited,
          .both = NumberIn(files + "memsw.limit_in_bytes", kUnlimited) -
                  NumberIn(files + "memsw.usage_in_bytes", 0) + cached};
}

std::string FilesInVersion2(const std::string& cgroups, const std::string& group) {
  return absl::StrCat(cgroups, group, "/memory.");
}

std::string FilesInVersion1(const std::string& cgroups, const std::string& group) {
  return absl::StrCat(cgroups, "/memory", group, "/memory.");
}

}  // namespace

int64_t MachineBytes() {
  struct sysinfo machine{};
  sysinfo(&machine);
  return static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
}

MemoryGauge::MemoryGauge(std::string proc, std::string cgroups, const std::string& group)
    : proc_(std::move(proc)), cgroups_(std::move(cgroups)), groups_(GroupAndAncestors(group)) {}

int64_t MemoryGauge::Limit() const {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& group : groups_) {
    limit = std::min({limit, NumberIn(FilesInVersion2(cgroups_, group) + "max", limit),
                      NumberIn(FilesInVersion1(cgroups_, group) + "limit_in_bytes", limit)});
  }
  return limit;
}

int64_t MemoryGauge::Available() const {
  const Figures machine(proc_ + "/meminfo");
  // The kernel does not count the cache of ZFS as available, though it can take that back too.
  const Figures zfs(proc_ + "/spl/kstat/zfs/arcstats");
  int64_t memory = machine.Has("MemAvailable:") ? machine["MemAvailable:"] * kKiB : MachineBytes();
  memory += std::max<int64_t>(zfs["size"] - zfs["c_min"], 0);
  int64_t swap = machine["SwapFree:"] * kKiB;
  int64_t both = kUnlimited;
  for (const std::string& group : groups_) {
    for (const GroupRoom& room : {RoomInVersion2(FilesInVersion2(cgroups_, group)),
                                  RoomInVersion1(FilesInVersion1(cgroups_, group))}) {
      memory = std::min(memory, room.memory);
      swap = std::clamp<int64_t>(room.swap, 0, swap);
      both = std::min(both, room.both);
    }
  }
  return std::min(memory + swap, both);
}

std::optional<int64_t> MemoryGauge::Resident() const {
  const Figures status(proc_ + "/self/status");
  // Some sandboxes do not tell it.
  if (!status.Has("RssAnon:")) return std::nullopt;
  return (status["RssAnon:"] + status["VmSwap:"]) * kKiB;
}

}  // namespace plait
