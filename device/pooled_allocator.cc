#include "device/pooled_allocator.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "glog/logging.h"

namespace plait {

PooledAllocator::PooledAllocator(std::shared_ptr<Allocator> source, size_t cap)
    : source_(std::move(source)), cap_(cap) {}

PooledAllocator::~PooledAllocator() { Trim(0); }

void* PooledAllocator::Allocate(size_t bytes, size_t alignment) {
  const std::scoped_lock lock(mutex_);
  void* handle = TakeIdle(bytes, alignment);
  if (handle == nullptr) handle = TakeNew(bytes, alignment);
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return handle;
}

void PooledAllocator::Deallocate(void* handle, size_t /*bytes*/) {
  const std::scoped_lock lock(mutex_);
  const auto used = used_.extract(handle);
  CHECK(!used.empty()) << "the block is not this pool's";
  const size_t bytes = idle_.insert(std::move(used.mapped()))->first;
  used_bytes_ -= bytes;
  idle_bytes_ += bytes;
}

void PooledAllocator::ReleaseIdle() {
  const std::scoped_lock lock(mutex_);
  Trim(0);
}

void PooledAllocator::SetCap(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  cap_ = bytes;
  Trim(Room());
}

void* PooledAllocator::TakeIdle(size_t bytes, size_t alignment) {
  // A much larger block is left for a request that needs it.
  for (auto it = idle_.lower_bound(bytes); it != idle_.end() && it->first - bytes <= bytes / 4;
       ++it) {
    const Block block = it->second;
    if (block.alignment < alignment) continue;
    BySize::node_type& entry = used_[block.handle];
    entry = idle_.extract(it);
    idle_bytes_ -= block.bytes;
    used_bytes_ += block.bytes;
    return block.handle;
  }
  return nullptr;
}

void* PooledAllocator::TakeNew(size_t bytes, size_t alignment) {
  if (bytes > Room()) return nullptr;
  // Sizes that keep growing, as a decoder's do, would otherwise fill the device with idle blocks.
  Trim(std::min(Room() - bytes, peak_bytes_));
  void* handle = source_->Allocate(bytes, alignment);
  if (handle == nullptr && !idle_.empty()) {
    Trim(0);
    handle = source_->Allocate(bytes, alignment);
  }
  if (handle == nullptr) return nullptr;
  absl::Cleanup unless_noted = [&] { source_->Deallocate(handle, bytes); };
  BySize one = {{bytes, Block{handle, bytes, alignment}}};
  used_.emplace(handle, one.extract(one.begin()));
  std::move(unless_noted).Cancel();
  used_bytes_ += bytes;
  return handle;
}

void PooledAllocator::Trim(size_t most) {
  while (idle_bytes_ > most) {
    const Block block = idle_.extract(std::prev(idle_.end())).mapped();
    idle_bytes_ -= block.bytes;
    source_->Deallocate(block.handle, block.bytes);
  }
}

}  // namespace plait
