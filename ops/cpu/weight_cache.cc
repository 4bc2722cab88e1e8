#include "ops/cpu/weight_cache.h"

#include "device/error.h"

namespace plait::cpu {

absl::StatusOr<std::shared_ptr<const float>> WeightCache::Get(
    const Tensor& source, std::string layout, int64_t floats, absl::FunctionRef<absl::Status(float*)> pack) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  std::weak_ptr<const float>& entry = entries_[{source.data(), std::move(layout)}];
  if (std::shared_ptr<const float> cached = entry.lock()) return cached;

  ASSIGN_OR_RETURN(Buffer buffer, context_.Allocate(floats * sizeof(float)));
  auto* data = static_cast<float*>(buffer.handle);
  RETURN_IF_ERROR(pack(data));
  // Holding the source keeps its address, which is the key, from passing to another constant.
  std::shared_ptr<const float> packed(
      std::make_shared<std::pair<Buffer, Buffer>>(std::move(buffer), source.buffer()), data);
  entry = packed;
  return packed;
}

}  // namespace plait::cpu
