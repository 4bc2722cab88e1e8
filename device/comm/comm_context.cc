#include "device/comm/comm_context.h"

#include "absl/strings/str_cat.h"

namespace plait {

int64_t Collective::element_bytes() const {
  constexpr int64_t kBytes[] = {1, 8, 4, 8};
  return kBytes[static_cast<int>(element)];
}

std::string Collective::ToString() const {
  constexpr const char* kKinds[] = {"all-reduce", "reduce-scatter", "all-gather", "broadcast"};
  constexpr const char* kElements[] = {"bytes", "i64", "f32", "f64"};
  return absl::StrCat(kKinds[static_cast<int>(kind)], " of ", count, " ",
                      kElements[static_cast<int>(element)]);
}

absl::Status TimedOut(const Collective& collective, double seconds) {
  return absl::UnavailableError(
      absl::StrCat("another rank has died or stalled: it did not answer within the time-out of ",
                   seconds, " s (", collective.ToString(), ")"));
}

}  // namespace plait
