#include "device/cpu/memory_gauge.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <initializer_list>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "device/cpu/control_group.h"

namespace plait {
namespace {

constexpr int64_t kKiB = 1024;

std::optional<int64_t> NumberIn(const std::string& path) {
  int64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

// For a file whose lines each begin with a key and a number. Absent unless it has all of `keys`.
std::optional<int64_t> SumIn(const std::string& path, std::initializer_list<std::string> keys) {
  std::ifstream file(path);
  std::string key;
  int64_t sum = 0;
  for (size_t found = 0; found < keys.size();
       file.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (!(file >> key)) return std::nullopt;
    if (int64_t number = 0; std::ranges::count(keys, key) > 0 && file >> number) {
      sum += number;
      ++found;
    }
  }
  return sum;
}

}  // namespace

MemoryGauge::MemoryGauge(std::string proc, const std::string& cgroups, const std::string& group)
    : proc_(std::move(proc)), limit_(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) {
  const int64_t machine = limit_;
  const auto add = [&](const std::string& folder, std::string_view limit_name,
                       std::string_view usage_name, std::string_view stat_prefix) {
    const int64_t limit = NumberIn(absl::StrCat(folder, limit_name)).value_or(machine);
    if (limit >= machine) return;
    groups_.push_back({limit, absl::StrCat(folder, usage_name), folder + "stat", stat_prefix});
    limit_ = std::min(limit_, limit);
  };
  for (const std::string& path : GroupAndAncestors(group)) {
    add(absl::StrCat(cgroups, path, "/memory."), "max", "current", "");
    add(absl::StrCat(cgroups, "/memory", path, "/memory."), "limit_in_bytes", "usage_in_bytes",
        "total_");
  }
}

int64_t MemoryGauge::Available() const {
  const std::optional<int64_t> free = SumIn(proc_ + "/meminfo", {"MemAvailable:", "SwapFree:"});
  int64_t available = free ? *free * kKiB : limit_;
  for (const auto& [limit, usage_file, stat_file, prefix] : groups_) {
    const std::optional<int64_t> cached = SumIn(
        stat_file, {absl::StrCat(prefix, "active_file"), absl::StrCat(prefix, "inactive_file")});
    available = std::min(available, limit - NumberIn(usage_file).value_or(0) + cached.value_or(0));
  }
  return available;
}

int64_t MemoryGauge::Resident() const {
  return SumIn(proc_ + "/self/status", {"RssAnon:", "VmSwap:"}).value_or(0) * kKiB;
}

}  // namespace plait
