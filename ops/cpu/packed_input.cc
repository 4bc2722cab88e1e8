#include "ops/cpu/packed_input.h"

#include <utility>

#include "device/error.h"

namespace plait::cpu {

absl::StatusOr<PackedInput> PackedInput::Create(const OpContext& op, int input, std::string layout,
                                                int64_t bytes, Pack pack, WeightCache& cache,
                                                KernelTraits& traits) {
  PackedInput result;
  if (!WeightCache::Keeps(*op.inputs[input])) {
    result.input_ = input;
    result.scratch_offset_ = std::exchange(traits.scratch_bytes, traits.scratch_bytes + bytes);
    result.pack_ = std::move(pack);
    return result;
  }
  auto fill = [pack = std::move(pack)](const void* from, void* to) {
    pack(from, to);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(WeightCache::Packed packed,
                   cache.Get(*op.inputs[input], std::move(layout), bytes, std::move(fill)));
  result.kept_ = std::move(packed.buffer);
  AddRefresh(traits, std::move(packed.refresh));
  return result;
}

void AddRefresh(KernelTraits& traits, std::function<absl::Status()> refresh) {
  if (!refresh) return;
  if (!traits.refresh) {
    traits.refresh = std::move(refresh);
    return;
  }
  traits.refresh = [first = std::move(traits.refresh),
                    second = std::move(refresh)]() -> absl::Status {
    RETURN_IF_ERROR(first());
    return second();
  };
}

}  // namespace plait::cpu
