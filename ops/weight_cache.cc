#include "ops/weight_cache.h"

#include "device/error.h"

namespace plait {

struct WeightCache::Entry {
  Buffer packed;
  Buffer source;  // Held so that its address, which is the key, cannot pass to another constant.
};

absl::StatusOr<Buffer> WeightCache::Get(const Tensor& source, std::string layout, int64_t bytes,
                                        absl::FunctionRef<absl::Status(void*)> pack) {
  return GetOrFill(source, std::move(layout), bytes, [&](const Buffer& buffer) -> absl::Status {
    if (buffer.place.is_host()) return pack(buffer.handle);
    ASSIGN_OR_RETURN(const Tensor staged, Tensor::Allocate({DType::kUint8, {bytes}}));
    RETURN_IF_ERROR(pack(staged.data()));
    return Upload(buffer, staged);
  });
}

absl::StatusOr<Buffer> WeightCache::Get(const Tensor& source) {
  return GetOrFill(source, absl::StrCat("plain ", source.bytes()), source.bytes(),
                   [&](const Buffer& buffer) { return Upload(buffer, source); });
}

absl::StatusOr<Buffer> WeightCache::GetOrFill(const Tensor& source, std::string layout,
                                              int64_t bytes,
                                              absl::FunctionRef<absl::Status(const Buffer&)> fill) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  std::weak_ptr<const Entry>& slot = entries_[{source.data(), std::move(layout)}];
  std::shared_ptr<const Entry> entry = slot.lock();
  if (entry == nullptr) {
    ASSIGN_OR_RETURN(Buffer buffer, context_.Allocate(bytes));
    RETURN_IF_ERROR(fill(buffer));
    slot = entry = std::make_shared<const Entry>(Entry{std::move(buffer), source.buffer()});
  }
  Buffer shared = entry->packed;
  shared.owner = std::move(entry);
  return shared;
}

absl::Status WeightCache::Upload(const Buffer& to, const Tensor& from) {
  if (uploads_ == nullptr) {
    ASSIGN_OR_RETURN(uploads_, context_.CreateStream());
  }
  return CopyAndWait(*uploads_, to.at(), from.address(), from.bytes());
}

}  // namespace plait
