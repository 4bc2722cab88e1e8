// Ranks, for C.

#include "device/comm/ranks.h"

#include "api/c/arguments.h"

namespace plait::c {

extern "C" {

plait_error* plait_ranks_join(double timeout_seconds, plait_ranks** ranks) {
  return Create(ranks, [&]() -> absl::StatusOr<plait_ranks*> {
    ASSIGN_OR_RETURN(std::shared_ptr<Ranks> joined,
                     timeout_seconds == 0 ? Ranks::Join() : Ranks::Join(timeout_seconds));
    return NewHandle(std::move(joined));
  });
}

void plait_ranks_free(plait_ranks* ranks) { delete Unwrap(ranks); }

int32_t plait_ranks_rank(const plait_ranks* ranks) { return ranks ? (*Unwrap(ranks))->rank() : 0; }

int32_t plait_ranks_size(const plait_ranks* ranks) { return ranks ? (*Unwrap(ranks))->size() : 1; }

int32_t plait_ranks_local_rank(const plait_ranks* ranks) {
  return ranks ? (*Unwrap(ranks))->local_rank() : 0;
}

plait_error* plait_ranks_sum(plait_ranks* ranks, double* values, size_t count) {
  return Guard([&]() -> absl::Status {
    REQUIRE(ranks);
    RETURN_IF_ERROR(ReadArray("values", values, count).status());
    return (*Unwrap(ranks))->Sum("adding up", {values, count});
  });
}

}  // extern "C"

}  // namespace plait::c
