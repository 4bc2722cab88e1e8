#include "graph/graph_size.h"

#include "device/cpu/cpu_platform.h"
#include "device/error.h"

namespace plait {

absl::Status CheckGraphSize(int64_t ops) {
  constexpr int64_t kBytesPerOp = 1024;
  if (ops > kMostOps) return Unsupported("the graph would pass the limit of ", kMostOps, " ops");
  const absl::Status room = CheckHostRoom(ops * kBytesPerOp);
  return room.ok() ? room : Within(absl::StrCat("compiling ", ops, " ops"), room);
}

}  // namespace plait
