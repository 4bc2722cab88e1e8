#include "graph/replicas/batch.h"

#include <algorithm>

#include "device/error.h"

namespace plait {
namespace {

int FirstFreeAxis(const Input& input, const Tensor& value) {
  if (!input.shape) return value.rank() > 0 ? 0 : kNoAxis;
  const auto* free = std::ranges::find(*input.shape, kAnySize);
  return free == input.shape->end() ? kNoAxis : static_cast<int>(free - input.shape->begin());
}

int64_t DeclaredFirstSize(const Input& input) {
  return input.shape && !input.shape->empty() ? input.shape->front() : 0;
}

Tensor WithSize(const Tensor& like, int axis, int64_t size) {
  TensorType type = like.type();
  type.shape[axis] = size;
  return Tensor::Wrap(std::move(type), nullptr);
}

}  // namespace

absl::StatusOr<Batch> Batch::Of(absl::Span<const Input> declared, absl::Span<const Tensor> inputs,
                                int replicas) {
  Batch batch;
  std::ranges::transform(declared, inputs, std::back_inserter(batch.axes), FirstFreeAxis);
  if (std::ranges::count(batch.axes, 0) == 0) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t size = DeclaredFirstSize(declared[i]);
      if (batch.fixed == 0) batch.fixed = size;
      batch.axes[i] = size > 0 && size == batch.fixed ? 0 : kNoAxis;
    }
  }

  const Input* counted = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = batch.axes[i];
    const bool holds_samples = axis != kNoAxis && axis < inputs[i].rank();
    const int64_t size = holds_samples ? inputs[i].shape()[axis] : 0;
    const bool whole_batches =
        holds_samples && batch.fixed > 0 && size % batch.fixed == 0 && size <= replicas * batch.fixed;
    RETURN_IF_ERROR(
        declared[i].Check(whole_batches ? WithSize(inputs[i], 0, batch.fixed) : inputs[i]));
    if (!holds_samples) continue;
    if (counted != nullptr && size != batch.samples) {
      return Invalid("input \"", counted->name, "\" has ", batch.samples, " samples, but \"",
                     declared[i].name, "\" has ", size, ". Replicas share the samples out along ",
                     "each input's first axis of any size, so fix the sizes of an input that has none");
    }
    counted = &declared[i];
    batch.samples = size;
  }
  return batch;
}

std::vector<int64_t> Batch::Split(int replicas) const {
  const int64_t unit = std::max<int64_t>(fixed, 1);
  const auto start = [&](int r) { return StartOfShare(samples / unit, replicas, r) * unit; };
  std::vector<int64_t> shares(replicas);
  for (int r = 0; r < replicas; ++r) shares[r] = start(r + 1) - start(r);
  return shares;
}

std::vector<Tensor> Batch::Resized(absl::Span<const Tensor> inputs, int64_t count) const {
  std::vector<Tensor> resized(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (axes[i] != kNoAxis) resized[i] = WithSize(inputs[i], axes[i], count);
  }
  return resized;
}

int64_t StartOfShare(int64_t total, int64_t parts, int64_t part) {
  return total / parts * part + std::min(part, total % parts);
}

}  // namespace plait
