#include "tensor/sequence.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "glog/logging.h"

namespace plait {
namespace {

using Slots = std::pmr::vector<Tensor>;

// Sequences are prefixes of a store. The longest of them may claim the slot after its own.
struct Store {
  Slots slots;
  std::atomic<int64_t> claimed;
};

Store& StoreOf(const Tensor& sequence) {
  CHECK(IsSequence(sequence)) << sequence.type().ToString();
  return *sequence.data<Store>();
}

Tensor Prefix(Slots slots, int64_t length) {
  const auto store = std::make_shared<Store>(std::move(slots), length);
  return Tensor::Wrap({DType::kSequence, {length}}, store.get(), store);
}

}  // namespace

Tensor Absent() { return Tensor::Wrap({DType::kAbsent, {0}}, nullptr); }

Tensor SequenceOf(std::vector<Tensor> items) {
  return Prefix(
      Slots(std::move_iterator(items.begin()), std::move_iterator(items.end()), ChargedMemory()),
      std::ssize(items));
}

absl::Span<const Tensor> ItemsOf(const Tensor& sequence) {
  return absl::MakeSpan(StoreOf(sequence).slots).first(sequence.elements());
}

Tensor Append(const Tensor& sequence, Tensor item) {
  Store& store = StoreOf(sequence);
  const int64_t length = sequence.elements();
  if (int64_t expected = length; length < std::ssize(store.slots) &&
                                 store.claimed.compare_exchange_strong(expected, length + 1)) {
    store.slots[length] = std::move(item);
    return Tensor::Wrap({DType::kSequence, {length + 1}}, &store, sequence.buffer().owner);
  }
  Slots slots(2 * length + 1, ChargedMemory());
  std::ranges::copy(ItemsOf(sequence), slots.begin());
  slots[length] = std::move(item);
  return Prefix(std::move(slots), length + 1);
}

}  // namespace plait
