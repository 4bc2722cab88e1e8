#include "ops/weight_cache.h"

#include <optional>

#include "device/error.h"

namespace plait {

struct WeightCache::Entry {
  // The state cannot change while any run holds a lease. So no kernel can be reading a stale copy,
  // and those who find one wait here for the first of them to pack it.
  absl::Status Refresh() {
    const std::scoped_lock lock(mutex);
    if (version == state->version) return absl::OkStatus();
    RETURN_IF_ERROR(pack(state->tensor.data(), packed.handle));
    version = state->version;
    return absl::OkStatus();
  }

  static Buffer Share(std::shared_ptr<Entry> entry) {
    Buffer shared = entry->packed;
    shared.owner = std::move(entry);
    return shared;
  }

  Buffer packed;
  Buffer source;  // Held so that its address, which is the key, cannot pass to another constant.
  const StateValue* state = nullptr;
  Pack pack;
  std::mutex mutex;
  bool filled = false;
  std::optional<uint64_t> version;  // Of the state, when it was packed.
};

absl::StatusOr<Buffer> WeightCache::Get(const Tensor& source, std::string layout, int64_t bytes,
                                        absl::FunctionRef<absl::Status(void*)> pack) {
  const auto fill = [&](Entry& entry) -> absl::Status {
    if (entry.packed.place.is_host()) return pack(entry.packed.handle);
    ASSIGN_OR_RETURN(const Tensor staged, Tensor::Allocate({DType::kUint8, {bytes}}));
    RETURN_IF_ERROR(pack(staged.data()));
    return Upload(entry.packed, staged);
  };
  ASSIGN_OR_RETURN(std::shared_ptr<Entry> entry, GetOrFill(source, std::move(layout), bytes, fill));
  return Entry::Share(std::move(entry));
}

absl::StatusOr<WeightCache::Packed> WeightCache::Get(const ValueInfo& source, std::string layout,
                                                     int64_t bytes, Pack pack) {
  const auto fill = [&](Entry& entry) {
    if (source.constant) return pack(source.constant->data(), entry.packed.handle);
    entry.state = source.state;
    entry.pack = std::move(pack);
    return absl::OkStatus();
  };
  const Tensor& elements = source.constant ? *source.constant : source.state->tensor;
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry,
                   GetOrFill(elements, std::move(layout), bytes, fill));
  Packed result = {Entry::Share(entry)};
  if (entry->state != nullptr) result.refresh = [entry] { return entry->Refresh(); };
  return result;
}

absl::StatusOr<Buffer> WeightCache::Get(const Tensor& source) {
  ASSIGN_OR_RETURN(std::shared_ptr<Entry> entry,
                   GetOrFill(source, absl::StrCat("plain ", source.bytes()), source.bytes(),
                             [&](Entry& fresh) { return Upload(fresh.packed, source); }));
  return Entry::Share(std::move(entry));
}

absl::StatusOr<std::shared_ptr<WeightCache::Entry>> WeightCache::GetOrFill(
    const Tensor& source, std::string layout, int64_t bytes,
    absl::FunctionRef<absl::Status(Entry&)> fill) {
  std::shared_ptr<Entry> entry = [&] {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() > sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size();
    }
    std::weak_ptr<Entry>& slot = entries_[{source.data(), std::move(layout)}];
    std::shared_ptr<Entry> found = slot.lock();
    if (found == nullptr) {
      slot = found = std::make_shared<Entry>();
      found->source = source.buffer();
    }
    return found;
  }();
  // Different entries are filled side by side.
  const std::scoped_lock lock(entry->mutex);
  if (!entry->filled) {
    ASSIGN_OR_RETURN(entry->packed, context_.Allocate(bytes));
    RETURN_IF_ERROR(fill(*entry));
    entry->filled = true;
  }
  return entry;
}

absl::Status WeightCache::Upload(const Buffer& to, const Tensor& from) {
  const std::scoped_lock lock(mutex_);
  if (uploads_ == nullptr) {
    ASSIGN_OR_RETURN(uploads_, context_.CreateStream());
  }
  return CopyAndWait(*uploads_, to.at(), from.address(), from.bytes());
}

}  // namespace plait
